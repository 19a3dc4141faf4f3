"""Locates benchmark files in `SPECTF_DATA_DIR`, or downloads them from a pinned commit."""

import os
from pathlib import Path

import pooch

from spectf_jax.errors import InputError
from spectf_jax.files import get_cache_directory

HOST = "https://raw.githubusercontent.com"
_ORIGINS = {
    "tats": "iDEA-iSAIL-Lab-UIUC/TaTS/fab7ee88aa08eb46756cf69d735a1a4d5e006ff6/data",
    "time-mmd": "AdityaLab/Time-MMD/00281e2d86058286d5548b15a7670e8eda57ef62",
    "ttc": "Rose-STL-Lab/Multimodal_Forecasting/cc1106a3cd9aef6c97f6ebda67d97fb571e63375/data",
    "tgtsf": "VEWOXIC/TGTSF/cddc6312be659be75e35a9dcb45704253b1d077d/dataset/toydataset",
    "cik": (
        "ServiceNow/context-is-key-forecasting/73f46016f8c5643bf6799ca31875eab3e8d0d075/results"
    ),
    "rrricanesdata": "ropensci/rrricanesdata/358f810a7cf018c75066862174b0efef38e14165/data",
}
_REMOTE_PATHS = {"cik/all_tasks.jsonl": "all_tasks.json"}  # Where it differs from the name.
_CHECKSUM_FIELDS = Path(__file__).with_name("SHA256SUMS").read_text("utf-8").split()
CHECKSUMS = dict(zip(_CHECKSUM_FIELDS[1::2], _CHECKSUM_FIELDS[::2], strict=True))


def locate_file(name: str) -> Path:
    """Returns the verified path of the benchmark file `name`. Any other name is a local path."""
    if name not in CHECKSUMS:
        return Path(name)
    data_directory = os.environ.get("SPECTF_DATA_DIR")
    if data_directory and (path := Path(data_directory).expanduser() / name).is_file():
        if pooch.file_hash(path) != CHECKSUMS[name]:
            raise InputError(f"{path} has a bad checksum: its SHA-256 should be {CHECKSUMS[name]}.")
        return path
    origin, _, remote_path = name.partition("/")
    url = f"{HOST}/{_ORIGINS[origin]}/{_REMOTE_PATHS.get(name, remote_path)}"
    cache_path = get_cache_directory("data") / name
    try:
        return Path(pooch.retrieve(url, CHECKSUMS[name], cache_path.name, cache_path.parent))
    except (OSError, ValueError) as error:
        # pooch raises ValueError itself for a mismatch. Its HTTP client raises subclasses of it.
        if type(error) is ValueError and "hash of downloaded file" in str(error):
            raise InputError(f"The download of {name} from {url} has a bad checksum.") from error
        raise InputError(
            f"{name} could not be downloaded from {url} ({type(error).__name__}: {error}). "
            f"Set SPECTF_DATA_DIR to a directory that holds {name}."
        ) from error
