"""--brokers and --kafka-option, read into kafka-python's settings. No message here repeats a value."""

import difflib
import importlib.util
import pkgutil
import re
import ssl
from collections.abc import Iterable
from typing import Any

from kafka import KafkaConsumer, KafkaProducer

from stream_nb.core.errors import InvalidSetting

_FIXED = "Delivery guarantees rest on it."
_REFUSED = {
    "bootstrap_servers": "Use --brokers.",
    "group_id": "Use --group.",
    "auto_offset_reset": "Use --start and --on-lost-offsets.",
    "max_poll_records": "Use --batch-size.",
    **dict.fromkeys(["acks", "enable_auto_commit", "isolation_level", "allow_auto_create_topics"], _FIXED),
}
# The names that librdkafka, and so most other clients, give to these settings.
_ALIASES = {"sasl_username": "sasl_plain_username", "sasl_password": "sasl_plain_password"}
_DEFAULTS = {
    name: default
    for name, default in (KafkaConsumer.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG).items()
    if isinstance(default, str | int | float | None) and not name.endswith(("serializer", "ssl_context"))
}
_CHOICES = {
    "security_protocol": ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
    "sasl_mechanism": ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "GSSAPI", "AWS_MSK_IAM"),
    "compression_type": ("none", "gzip", "snappy", "lz4", "zstd"),
}
# The settings without which each SASL mechanism cannot log in.
_NEEDED = {
    **dict.fromkeys(_CHOICES["sasl_mechanism"][:3], ("sasl_plain_username", "sasl_plain_password")),
    "OAUTHBEARER": ("sasl_oauth_token_provider",),
}
_LIBRARIES = {"AWS_MSK_IAM": "botocore", "GSSAPI": "gssapi"}  # kafka-python misses these only as it connects


def read_brokers(brokers: str) -> list[str]:
    """
    >>> read_brokers("a:9092, b, PLAINTEXT://[::1]:9093")
    ['a:9092', 'b:9092', '[::1]:9093']
    """
    addresses = []
    for part in brokers.strip(", ").split(","):
        match = re.fullmatch(
            r"(?:(?i:plaintext|kafka)://)?([\w.-]+|\[[\w:.%]+\])(?::(\d{1,5}))?", part.strip()
        )
        if not match or int(match[2] or 0) > 65535:
            raise InvalidSetting(
                "--brokers takes HOST:PORT, or several with commas. Logins and TLS go in --kafka-option."
            )
        addresses.append(f"{match[1]}:{match[2] or 9092}")
    return addresses


def read_client_options(pairs: Iterable[str]) -> dict[str, Any]:
    """
    >>> read_client_options(["session.timeout.ms=6000", "check_crcs=False", "client-id=007"])
    {'session_timeout_ms': 6000, 'check_crcs': False, 'client_id': '007'}
    """
    settings = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        name = re.sub(r"[.-]", "_", key.strip().lower())
        name = _ALIASES.get(name, name)
        if not equals or not re.fullmatch(r"\w+", name):
            raise InvalidSetting("--kafka-option takes KEY=VALUE, such as security_protocol=SSL.")
        if name in _REFUSED:
            raise InvalidSetting(f"--kafka-option cannot set {name}. {_REFUSED[name]}")
        if name not in _DEFAULTS:
            close = difflib.get_close_matches(name, _DEFAULTS, n=1)
            hint = f"Did you mean {close[0]}?" if close else "It takes kafka-python's setting names."
            raise InvalidSetting(f"--kafka-option has no setting {name}. {hint}")
        try:
            settings[name] = _typed(name, value)
        except ValueError as expected:
            raise InvalidSetting(f"--kafka-option {name} takes {expected}.") from None
    _check_security(settings)
    if "SSL" in settings.get("security_protocol", ""):
        settings["ssl_context"] = _tls_context(settings)
    return settings


def _typed(name: str, value: str) -> Any:
    default, word = _DEFAULTS[name], value.strip().lower()
    if choices := ("true", "false") if isinstance(default, bool) else _CHOICES.get(name):
        if not (chosen := next((choice for choice in choices if choice.lower() == word), None)):
            raise ValueError(" or ".join(choices))
        return {"true": True, "false": False, "none": None}.get(chosen, chosen)
    if isinstance(default, int | float) or name.endswith("_bytes"):
        if not word.isdecimal():
            raise ValueError("a whole number")
        return int(word)
    if name == "api_version":
        if not re.fullmatch(r"\d+(\.\d+)+", word):
            raise ValueError("a version such as 3.9")
        return tuple(map(int, word.split(".")))
    if name == "sasl_oauth_token_provider":
        try:
            return pkgutil.resolve_name(value.strip())()
        except (ImportError, AttributeError, ValueError, TypeError):
            raise ValueError("an importable module:Class that extends AbstractTokenProvider") from None
    return value


def _check_security(settings: dict[str, Any]) -> None:
    """kafka-python ignores settings that the protocol does not use, and would connect without them."""
    protocol = settings.get("security_protocol", "PLAINTEXT")
    for layer, protocols in (("sasl", "SASL_SSL or SASL_PLAINTEXT"), ("ssl", "SSL or SASL_SSL")):
        unused = [name for name in settings if name.startswith(layer) and layer.upper() not in protocol]
        if unused:
            raise InvalidSetting(f"--kafka-option {unused[0]} also needs security_protocol={protocols}.")
    if "SASL" in protocol:
        for name in ("sasl_mechanism", *_NEEDED.get(settings.get("sasl_mechanism", ""), ())):
            if name not in settings:
                raise InvalidSetting(f"This SASL login also needs --kafka-option {name}.")
        if (library := _LIBRARIES.get(settings["sasl_mechanism"])) and not importlib.util.find_spec(library):
            raise InvalidSetting(f"This SASL login needs {library}. Run: pip install {library}")


def _tls_context(settings: dict[str, Any]) -> ssl.SSLContext:
    """Built here because kafka-python takes an unreadable file for an outage, and fails on ssl_crlfile."""
    name = "ssl_cafile"
    try:
        context = ssl.create_default_context(cafile=settings.get(name))
        context.check_hostname = settings.get("ssl_check_hostname", True)
        if (name := "ssl_crlfile") in settings:
            context.load_verify_locations(settings[name])
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
        if (name := "ssl_ciphers") in settings:
            context.set_ciphers(settings[name])
        if "ssl_certfile" in settings:
            name = "ssl_certfile, ssl_keyfile or ssl_password"
            password = settings.get("ssl_password", "")
            context.load_cert_chain(settings["ssl_certfile"], settings.get("ssl_keyfile"), password)
    except OSError as error:
        cause = error.strerror or error
        raise InvalidSetting(f"--kafka-option {name} cannot be used: {cause}. Files must be PEM.") from None
    return context
