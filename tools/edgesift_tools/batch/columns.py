"""Which columns hold the samples, and what the others are called among the results."""

from collections.abc import Iterable, Sequence

from edgesift_proto.errors import DataError, SampleError
from edgesift_proto.kinds.base import Input
from edgesift_proto.kinds.table import TableInput
from edgesift_tools.batch.sifter import RESULTS
from edgesift_tools.data.tables import column_named

# By `wire_field`, the likeliest first. `content` is where Spark's binaryFile source puts a file's bytes.
_USUAL = {"media": ("content", "path"), "text": ("text",), "tensor": ("tensor",)}


def sample_columns(spec: Input, names: Sequence[str], asked: str | None, source: object) -> list[str]:
    """For a table, those that the model reads, in its order."""
    if isinstance(spec, TableInput):
        try:
            return spec._by_loose_names({name: name for name in names})
        except SampleError as error:
            raise DataError(str(error).replace("the row", str(source), 1)) from error
    usual = _USUAL[spec.wire_field]
    folded = {name.strip().casefold() for name in names}
    return [column_named(asked or next((name for name in usual if name in folded), usual[-1]), names, source)]


def beside_results(names: Iterable[str], reserved: Iterable[str] = ()) -> list[str]:
    """The names, with `input_` before any that a result's column has, in whatever letter case."""
    names = list(names)
    ours = {*RESULTS.names, *reserved}
    taken = ours | {name.casefold() for name in names}
    for at, name in enumerate(names):
        if name.casefold() in ours:
            while names[at].casefold() in taken:
                names[at] = f"input_{names[at]}"
            taken.add(names[at].casefold())
    return names
