"""The record of what each job wrote, by which later runs tell its files from the user's."""

import hashlib
import json
import os
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

RECORDS = ".written"
END_BYTES, GIVEN_END_BYTES = 1 << 22, 1 << 17


def stamp(path: Path, end_bytes: int = END_BYTES) -> str:
    """Of a file's content: all of a table, and both ends of a large file. Copies have the same."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        checksum = zlib.crc32(file.read(end_bytes))
        file.seek(max(end_bytes, size - end_bytes))
        return f"{size}-{zlib.crc32(file.read(), checksum):08x}"


@cache
def given_stamp(file: str) -> str:
    """A small file counts by its content. A large one is not read whole, so its date counts too."""
    if not (path := Path(file)).is_file():
        return ""
    status = path.stat()
    is_large = status.st_size > 2 * GIVEN_END_BYTES
    return f"{stamp(path, GIVEN_END_BYTES)} {int(status.st_mtime) * is_large}"


def checksum(file: str | Path) -> str:
    with Path(file).open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def file_state(file: str) -> str:
    """Changes with every write, and takes no reading. A copy has another."""
    status = Path(file).stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def files_in(output: Path) -> list[Path]:
    if output.is_dir():
        return [folder / name for folder, _, names in output.walk() for name in names]
    return [output] if output.exists() else []


def names_within(results: Path, paths: Iterable[str | Path]) -> Iterator[str]:
    """The paths that lie in the results folder, counted from it."""
    start = os.path.join(os.path.abspath(results), "")  # noqa: PTH100, PTH118
    for path in map(os.path.abspath, paths):
        if path.startswith(start):
            yield path.removeprefix(start)


def write_whole(path: Path, content: bytes) -> None:
    """Whole or not at all, since other jobs may be reading."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{uuid.uuid4().hex}")
    partial.write_bytes(content)
    partial.replace(path)


def write_json(path: Path, content: object) -> None:
    write_whole(path, json.dumps(content).encode())


@dataclass
class Record:
    path: Path
    inputs: list[str]
    outputs: dict[str, dict[str, str]]
    """By output, the stamp of each of its files. All names count from the results folder."""


def write_record(results: Path, inputs: Iterable[str], staged: Mapping[Path, Path]) -> None:
    """`staged` has, by output, where its files lie until the job ends."""
    outputs = {
        name: {str(name / file.relative_to(aside)): stamp(file) for file in files_in(aside)}
        for final, aside in staged.items()
        for name in names_within(results, [final])
    }
    if outputs:
        tag = hashlib.sha256("\n".join(outputs).encode()).hexdigest()[:16]
        content = {"inputs": list(names_within(results, inputs)), "outputs": outputs}
        write_json(results / RECORDS / f"job-{tag}.json", content)


def read_records(results: Path) -> list[Record]:
    """Oldest first."""
    paths = sorted((results / RECORDS).glob("job-*.json"), key=lambda path: path.stat().st_mtime)
    return [Record(path, **json.loads(path.read_bytes())) for path in paths]


def restamp(results: Path, stamps: Mapping[str, str]) -> None:
    """For outputs that a later job has changed in place. The records keep their order."""
    for record in read_records(results):
        if changed := {name: {name: stamps[name]} for name in record.outputs.keys() & stamps}:
            status = record.path.stat()
            write_json(record.path, {"inputs": record.inputs, "outputs": record.outputs | changed})
            os.utime(record.path, ns=(status.st_atime_ns, status.st_mtime_ns))
