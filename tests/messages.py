"""Ways to turn a clean text into what people really send. All the wording here is made up."""

import base64
import random
import tarfile
import textwrap
from email.message import EmailMessage

from tests import datasets

_LEGAL = (
    "CONFIDENTIALITY NOTICE: This message and its attachments are intended solely for the named recipient "
    "and may contain privileged information. If you have received it in error, please notify the sender at "
    "once and delete every copy. Any review, transfer or disclosure by another person is prohibited. "
    "Internet mail cannot be guaranteed to be secure, and we accept no responsibility for damage caused by "
    "a virus. The company is registered in Scotland, and its calls may be recorded for training."
)
_OF_A_FIRM = (
    "Nothing in this mail is an offer, a contract or financial advice. Prices can change without notice, and "
    "past results do not tell you about future ones. We will never ask you to change our bank details by "
    "mail. If you get such a request, call your usual contact before you make a payment."
)
FOOTERS = {
    "en": (
        f"\n\nBest wishes,\nJo Sample\nPurchasing | Sample Trading Ltd\n+44 20 7946 0958\n\n{_LEGAL}",
        "\n\nThanks\nKim\n\n" + textwrap.fill(_OF_A_FIRM, 72),
        f"\n-- \nSam Placeholder, Accounts\n{_OF_A_FIRM}",
        f"\n{_LEGAL}",
        "\n\nSent from my phone. Get our free app today and save on your next holiday!",
        "\n\nPlease think of the environment before you print this.\nFollow us online for news and offers.",
    ),
    "zh": (
        "\n\n此致\n敬礼\n王小明\n示例科技有限公司 市场部\n电话：010-5555 0123\n\n"
        "保密声明：本邮件及其附件仅供指定收件人使用，可能含有保密信息。如果您误收了本邮件，请立即通知发件人并将其删除。"
        "未经许可，任何人不得复制、转发或披露其中的内容。本公司不对因病毒或传输错误造成的损失承担责任。",
        "\n本邮件不构成任何要约或投资建议，所列价格如有变动，恕不另行通知。我们不会通过邮件要求您更改收款账户，"
        "如收到此类请求，请先与您的联系人电话核实。",
        "\n\n发自我的手机。立即下载我们的应用，新用户可享受更多优惠！",
    ),
}
# Each takes the earlier message, as it is and with a mark before each line.
QUOTES = {
    "en": (
        "\n\nOn Tue, 3 Mar 2026 at 10:12, Jo Sample <jo@example.org> wrote:\n{marked}",
        "\n\n-----Original Message-----\nFrom: Jo Sample\nSent: 3 March 2026\nSubject: Hello\n\n{plain}",
        "\n\n________________________________\nFrom: Jo <jo@example.org>\nDate: Tuesday\nTo: Help\n\n{plain}",
        "\n\nAm 03.03.2026 um 10:12 schrieb Jo Sample <jo@example.org>:\n\n{plain}",
        "\n{marked}",
    ),
    "zh": (
        "\n\n在 2026年3月3日 10:12，王小明 <wang@example.org> 写道：\n{marked}",
        "\n\n-------- 原始邮件 --------\n发件人：王小明\n发送时间：2026年3月3日\n主题：你好\n\n{plain}",
    ),
}
LEET = ("aeios", "43105"), ("aeiostl", "4310571"), ("aeios", "@3!0$")


def quoting(text, earlier, form):
    return text + form.format(plain=earlier, marked=textwrap.indent(earlier, "> ", lambda line: True))


def as_mail(text, encoding="base64", subject="A question", subtype="plain", **headers):
    mail = EmailMessage()
    named = {"From": "Jo Sample <jo@example.org>", "To": "help@example.com", "Subject": subject}
    for name, value in (named | {name.replace("_", "-"): value for name, value in headers.items()}).items():
        mail[name] = value
    mail.set_content(text, subtype=subtype, cte=encoding)
    return mail


def with_image(text, seed=0, size=45_000):
    image = base64.b64encode(random.Random(seed).randbytes(size)).decode()
    return f'{text} <img src="data:image/png;base64,{image}">'


def in_leet(text, spelling, share=1.0, seed=0):
    """With that share of its words disguised."""
    table, draw = str.maketrans(*spelling), random.Random(seed).random
    return " ".join(word.translate(table) if draw() < share else word for word in text.split(" "))


def raw_mails():
    """The `spamassassin` mails in time order, as (label, bytes)."""
    with tarfile.open(datasets.path("raw/spamassassin.tar.xz")) as archive:
        mails = {
            tuple(reversed(member.name.split("/")[-2:])): archive.extractfile(member).read()
            for member in archive
            if member.isfile()
        }
    return [(label, mails[name, label]) for name, label in sorted(mails)]
