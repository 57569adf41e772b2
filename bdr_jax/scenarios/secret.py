"""The evaluator's secret, from which the `hidden` split's keys are derived."""

import hmac
import json
import logging
import os
import secrets
import tempfile
import unicodedata
from contextlib import suppress
from pathlib import Path

import numpy as np

from bdr_jax.errors import InputError
from bdr_jax.outputs import check_local

MIN_LENGTH = 16
MAX_LENGTH = 4096
_WITH_CJK = ("HIRAGANA", "KATAKANA", "IDEOGRAPHIC", "FULLWIDTH")

_log = logging.getLogger(__name__)


class Secret:
    """Shows only its fingerprint, however it is printed."""

    def __init__(self, value: bytes, place: str) -> None:
        if encoding := _wide_encoding(value):
            raise InputError(
                f"{place}: this is {encoding} text, which would be another secret than the same "
                "text in UTF-8; save it as UTF-8"
            )
        value = value.removeprefix(b"\xef\xbb\xbf").strip()
        if not MIN_LENGTH <= len(value) <= MAX_LENGTH:
            raise InputError(
                f"{place}: a secret must have {MIN_LENGTH} to {MAX_LENGTH} bytes; "
                "a short one can be guessed from its fingerprint"
            )
        if cause := _unseen_difference(value):
            _log.warning(
                "warning: %s: the secret holds %s, so it differs from the text that it looks like.",
                place,
                cause,
            )
        self._value = value

    def __repr__(self) -> str:
        return f"Secret(fingerprint={self.fingerprint!r})"

    @property
    def fingerprint(self) -> str:
        return hmac.digest(self._value, b"fingerprint", "sha256").hex()[:16]

    def keys(self, indices: np.ndarray) -> np.ndarray:
        """int[B] -> uint32[B, 2]. Each has its own HMAC, so one key gives away no other."""
        digests = (hmac.digest(self._value, b"scenario %d" % i, "sha256") for i in indices.tolist())
        words = np.frombuffer(b"".join(digest[:8] for digest in digests), ">u4")
        return words.astype(np.uint32).reshape(-1, 2)


def load_secret(path: str | Path | None = None) -> Secret:
    """From `path`, `BDR_SECRET`, the file `BDR_SECRET_FILE`, or the default file, in that order.

    A file that does not exist is created.
    """
    if path is None and "BDR_SECRET" in os.environ:
        return Secret(os.fsencode(os.environ["BDR_SECRET"]), "BDR_SECRET")
    file = secret_path(path)
    check_local(file)
    try:
        if not file.exists():
            _create(file)
        with file.open("rb") as opened:
            return Secret(opened.read(2 * MAX_LENGTH), str(file))
    except OSError as error:
        raise InputError(f"{file}: cannot use it as the secret file: {error.strerror}") from None


def secret_path(path: str | Path | None = None) -> Path:
    return Path(path or os.environ.get("BDR_SECRET_FILE") or default_secret_path())


def default_secret_path() -> Path:
    config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(config, "bdr_jax", "secret")


def _wide_encoding(value: bytes) -> str | None:
    """UTF-16 or UTF-32, if it is text in one. Random bytes are a secret too, however they start."""
    encoding = json.detect_encoding(value)
    text = "".join(value.decode(encoding, errors="replace").split())
    if encoding.startswith("utf-8") or not text.isprintable() or "\ufffd" in text:
        return None
    others = [c for c in text if not c.isascii()]
    names = (unicodedata.name(c, "?").split()[0] for c in others if c.isalpha())
    scripts = {"CJK" if name.startswith(_WITH_CJK) else name for name in names}
    has_mark = encoding in ("utf-16", "utf-32")
    is_text = 2 * len(others) <= len(text) or (has_mark and len(scripts) <= 1)
    return encoding[:6].upper() if is_text else None


def _unseen_difference(value: bytes) -> str | None:
    """Such a secret may be in use, so it is neither mended nor refused."""
    try:
        text = value.decode()
    except UnicodeDecodeError:
        return None
    if not unicodedata.is_normalized("NFC", text):
        return "accents as separate characters"
    if "\r\n" in text:
        return "Windows line endings"
    unseen = (c for c in text if c != " " and unicodedata.category(c) in ("Zs", "Cf"))
    return next((f"the character {unicodedata.name(c, '')}" for c in unseen), None)


def _create(file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(
        "w", dir=file.parent
    ) as scratch:  # Only its owner can read it.
        scratch.write(secrets.token_hex(32) + "\n")
        scratch.flush()
        # Unlike a rename, a link cannot replace a secret that another process has just made.
        with suppress(FileExistsError):
            os.link(scratch.name, file)
            _log.warning("Created a new secret in %s. Keep it to repeat hidden sweeps.", file)
