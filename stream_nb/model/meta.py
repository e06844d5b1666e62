"""The document that travels with a model's counts: its format, settings, classes and tuning."""

from typing import Literal

import msgspec
from xxhash import xxh3_64_hexdigest

from stream_nb.core.errors import StreamNBError
from stream_nb.core.records import Label
from stream_nb.core.settings import TOKENIZER_VERSIONS, TOKENIZERS, Settings
from stream_nb.maths.bayes.counts import Variant
from stream_nb.maths.labels import TEXTBOOK, USUAL, USUAL_THRESHOLD, LabelRule
from stream_nb.maths.layer.gaussians import Mix
from stream_nb.maths.weighing import Worth
from stream_nb.maths.young import Rule
from stream_nb.model.migrations.documents import FORMAT, upgraded
from stream_nb.store.damage import damaged, decoding
from stream_nb.text.embeddings.loading import Pin
from stream_nb.text.featurizer import cuts_into_parts

Source = Literal["held_out", "validation", "sample"]
POOLED = Variant("pooled", "binary", temperature=0.55, exponent=0.5)


class Thresholds(msgspec.Struct, frozen=True, kw_only=True):
    """What some `records` call for. A threshold of None lets no answer through."""

    source: Source
    records: int
    threshold: float | None
    by_class: dict[int, float | None] = {}  # by class id, for those that need a stricter one
    expected_precision: float | None = None
    share_answered: float = 0.0


class Bar(msgspec.Struct, frozen=True, kw_only=True):
    """What --max-false-positives calls for in one class. A threshold of None lets no answer through."""

    source: Source
    others: int  # records of other classes that it rests on
    threshold: float | None
    expected_recall: float | None = None
    wrong_labels: float = 0.0  # the share of the class's sure answers that seem to be labelled wrongly


class Decisions(msgspec.Struct, frozen=True, kw_only=True):
    """They hold for the settings and the tuning that `terms` is a digest of."""

    terms: str
    tuned: Thresholds | None = None  # from held-out or validation records
    sampled: Thresholds | None = None  # from labels on the random sample of served messages
    familiar_from: float | None = None  # the least familiarity that passes
    bars: dict[int, Bar] = {}  # by class id

    @property
    def thresholds(self) -> Thresholds | None:
        return self.sampled or self.tuned


class Validation(msgspec.Struct, frozen=True, kw_only=True):
    """A result of `tune --validation`, for the scoring settings that `scale` is a digest of."""

    scale: str
    at: int  # in epoch microseconds
    records: int
    sharpness: float  # what scores are multiplied by, after the tuning's own calibration
    until_changes: int  # the count of changes from which a refit drops it


class Quality(msgspec.Struct, frozen=True):
    accuracy: float
    log_loss: float


class StoredLayer(msgspec.Struct, frozen=True):
    name: str
    bytes: int


class LayerReport(msgspec.Struct, frozen=True, kw_only=True):
    """How a layer fitted to `records` did on `held_out` ones. It is `stored` only if it helped."""

    records: int
    held_out: int
    without: Quality
    blended: Quality
    strengths: dict[str, float]
    stored: StoredLayer | None = None


class LabelTuning(msgspec.Struct, frozen=True):
    """The rules without the layer and with it, and the probability from which a label is chosen."""

    rules: tuple[LabelRule, LabelRule] = USUAL
    threshold: float = USUAL_THRESHOLD


class Tuning(msgspec.Struct, frozen=True, kw_only=True):
    """What self-tuning chose, from how much, and under which settings (`basis`)."""

    basis: tuple[str, str | None, float | None, str]
    likelihood: str
    weighting: str
    alpha: float
    temperature: float = 1.0
    exponent: float = 0.0
    reason: str
    sample: int
    accuracy: float | None = None
    log_loss: float | None = None
    documents: int
    changes: int
    frozen: bool = False
    mix: Mix | None = None  # of Bayes and embeddings, for scoring without the layer
    layer: LayerReport | None = None
    worth: Worth = Worth()  # of the parts of a message
    rules: tuple[Rule, Rule] = Rule(), Rule()  # for young classes, without the layer and with it
    young: dict[int, int] = {}  # by class id, the documents that the model had before the class's first
    lacking: tuple[int, ...] = ()  # the ids of classes that the sample had too few of for the layer
    next_class: int = 0  # a class with this id or a higher one has come since
    labels: LabelTuning | None = None  # under --multi-label, where `accuracy` is the micro-F1


class Era(msgspec.Struct, frozen=True):
    """What must be known of some feature settings, to turn the bags that they made into those of others."""

    ngrams: int
    is_stemmed: bool
    vectors: str | None  # equal where a text gets the same vector


class Fields(msgspec.Struct, frozen=True):
    """The names of the fields that any process has been told to read, so that all others read them too."""

    meta: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()

    def plus(self, other: "Fields") -> "Fields":
        """A field keeps the kind of feature that it was last given."""
        numeric = (name for name in self.numeric if name not in other.categorical)
        categorical = (name for name in self.categorical if name not in other.numeric)
        parts = (*self.meta, *other.meta), (*numeric, *other.numeric), (*categorical, *other.categorical)
        return Fields(*(tuple(dict.fromkeys(names)) for names in parts))


class Meta(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT  # as it is stored
    first_format: int = FORMAT  # in which the model was made
    migrating: tuple[str, ...] = ()  # steps that a writer must run first
    settings: Settings
    fields: Fields = Fields()
    stop_list: tuple[str, ...] = ()
    embeddings: Pin | None = None
    classes: dict[int, Label] = {}
    next_class: int = 1
    arrivals: dict[int, int] = {}  # as `Tuning.young`, for the classes that have come since the last refit
    merged: dict[int, int] = {}  # class ids that ledger entries may still name, and where they went
    folding: tuple[int, ...] = ()  # those of them whose counts have not all been moved yet
    aliases: dict[str, Label] = {}  # by label key: where feedback for a merged label goes
    # Each label key that was renamed or merged, and to what, in order. A name can be used again, so whatever
    # stores a label also stores how many of these there were.
    renames: tuple[tuple[str, Label], ...] = ()
    queued_by_date: bool = False  # as forgetting needs; `lifecycle.expiry` sorts the queues otherwise
    tuning: Tuning | None = None
    # Once it has taken part in a rebuild: the feature settings that the model has had, and which are these.
    eras: tuple[Era, ...] = ()
    era: int = 0
    decisions: Decisions | None = None
    validation: Validation | None = None
    rescaled_at: int = 0  # confidences that were served before this time are on another scale

    @property
    def own_era(self) -> Era:
        read_as = " html" * self.settings.html + " parts" * cuts_into_parts(self.settings)
        vectors = self.embeddings.digest + read_as if self.embeddings else None
        return Era(self.settings.ngrams, self.settings.stem is not None, vectors)

    @property
    def folds(self) -> dict[int, int]:
        return {source: self.merged[source] for source in self.folding}

    def encode(self) -> bytes:
        return msgspec.json.encode(self.but(format=FORMAT))

    def but(self, **changes: object) -> "Meta":
        return msgspec.structs.replace(self, **changes)


class _Format(msgspec.Struct):
    format: int


def decode_meta(model: str, stored: bytes) -> Meta:
    what = "the list of its settings and classes"
    with decoding(what):
        found = msgspec.json.decode(stored, type=_Format).format
    if found > FORMAT:
        raise StreamNBError(f"Model {model!r} has storage format {found}, which is newer. Upgrade stream-nb.")
    with decoding(what):
        meta = msgspec.convert(upgraded(msgspec.json.decode(stored)), Meta, str_keys=True)
    tokenizer, version = meta.settings.tokenizer, meta.settings.tokenizer_version
    if version < 1 or not 0 <= meta.era < max(len(meta.eras), 1) or not _class_ids_agree(meta):
        raise damaged(what)
    if version > TOKENIZER_VERSIONS[-1] or tokenizer not in TOKENIZERS:
        raise StreamNBError(
            f"Model {model!r} uses version {version} of the {tokenizer} tokenizer, which is newer. "
            "Upgrade stream-nb."
        )
    return meta


def _class_ids_agree(meta: Meta) -> bool:
    return (
        all(0 < class_id < meta.next_class for class_id in (*meta.classes, *meta.merged))
        and all(target in meta.classes for target in meta.merged.values())
        and all(source in meta.merged for source in meta.folding)
    )


def basis(settings: Settings) -> tuple[str, str | None, float | None, str]:
    """The settings that a tuning result depends on."""
    return settings.likelihood, settings.weighting, settings.alpha, settings.unknown


def calibrates(settings: Settings) -> bool:
    return settings.likelihood == "auto" if settings.calibrate is None else settings.calibrate


def decides(settings: Settings) -> bool:
    """Whether a status depends on thresholds that tuning sets."""
    return bool(settings.target_precision or settings.unfamiliar or settings.max_false_positives)


def aims_of(settings: Settings) -> tuple[object, ...]:
    rates = settings.max_false_positives
    return settings.target_precision, settings.unfamiliar, *(sorted(rates.items()) if rates else ())


def tunes(settings: Settings) -> bool:
    return settings.likelihood == "auto" or calibrates(settings) or decides(settings)


def scale_of(settings: Settings) -> str:
    """Equal for settings under which a confidence means the same."""
    return _digest(basis(settings), calibrates(settings), blends(settings), settings.prior)


def validation_of(settings: Settings, meta: Meta) -> Validation | None:
    """The one that is in force under these settings."""
    return meta.validation if meta.validation and meta.validation.scale == scale_of(settings) else None


def decision_terms(settings: Settings, meta: Meta) -> str:
    """Equal as long as thresholds need not be set again."""
    tuned = meta.tuning and (meta.tuning.changes, stored_layer(settings, meta.tuning))
    return _digest(aims_of(settings), scale_of(settings), tuned, validation_of(settings, meta))


def stored_decisions(settings: Settings, meta: Meta) -> Decisions | None:
    """Those that are in force under these settings."""
    found = meta.decisions
    return found if found and decides(settings) and found.terms == decision_terms(settings, meta) else None


def _digest(*parts: object) -> str:
    return xxh3_64_hexdigest(msgspec.json.encode(parts, order="deterministic"))


def blends(settings: Settings) -> bool:
    """Whether tuning tries the layer. Fitting the blend is a calibration, so it needs that."""
    return is_auto(settings) and settings.layer == "auto"


def stored_layer(settings: Settings, tuning: Tuning | None) -> StoredLayer | None:
    """The layer that is in force under these settings."""
    fits = tuning and tuning.basis == basis(settings) and blends(settings)
    return tuning.layer.stored if fits and tuning and tuning.layer else None


def embeds(settings: Settings) -> bool:
    """Whether sentence vectors count in the score. A named likelihood stays the textbook model."""
    return settings.embeddings is not None and settings.likelihood == "auto"


def mix_of(settings: Settings, tuning: Tuning | None) -> Mix | None:
    """How Bayes and embeddings are weighed without the layer. None if embeddings do not count."""
    tuned = tuning.mix if tuning and tuning.basis == basis(settings) and calibrates(settings) else None
    return (tuned or Mix()) if embeds(settings) else None


def is_auto(settings: Settings) -> bool:
    """Whether the score allows for young classes, for little evidence and for what was taught."""
    return settings.likelihood == "auto" and calibrates(settings)


def weighs(settings: Settings) -> bool:
    """Whether the parts of a message count differently. A named likelihood stays the textbook model."""
    return settings.likelihood == "auto" and cuts_into_parts(settings)


def worth_of(settings: Settings, tuning: Tuning | None) -> Worth | None:
    # A later paragraph may well hold a second label.
    usual = Worth(fading=0.5) if settings.multi_label else Worth()
    is_tuned = tuning and tuning.basis == basis(settings) and tuning.accuracy is not None
    return (tuning.worth if tuning and is_tuned else usual) if weighs(settings) else None


def label_tuning_of(settings: Settings, tuning: Tuning | None) -> LabelTuning:
    """What is in force under --multi-label."""
    if tuning and tuning.labels and tuning.basis == basis(settings) and calibrates(settings):
        return tuning.labels
    return LabelTuning() if _pools(settings) else LabelTuning((TEXTBOOK, TEXTBOOK), 0.5)


def _pools(settings: Settings) -> bool:
    return is_auto(settings) and basis(settings) == basis(Settings())


def textbook(settings: Settings) -> Variant:
    likelihood = "multinomial" if settings.likelihood == "auto" else settings.likelihood
    choice = likelihood, settings.weighting or "count", settings.alpha or 1.0
    return Variant(*choice, settings.prior, settings.unknown)


def variant_of(settings: Settings, tuning: Tuning | None) -> Variant:
    """The scoring in force: what was tuned, or else what suits a small model, unless something was set."""
    if tuning is None or tuning.basis != basis(settings) or tuning.accuracy is None:
        pooled = msgspec.structs.replace(POOLED, temperature=1.0) if settings.multi_label else POOLED
        return (
            msgspec.structs.replace(pooled, prior=settings.prior) if _pools(settings) else textbook(settings)
        )
    if settings.multi_label and not calibrates(settings):
        return textbook(settings)
    calibration = (tuning.temperature, tuning.exponent) if calibrates(settings) else (1.0, 0.0)
    return Variant(
        tuning.likelihood, tuning.weighting, tuning.alpha, settings.prior, settings.unknown, *calibration
    )
