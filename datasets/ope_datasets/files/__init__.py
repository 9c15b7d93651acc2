"""Reading and writing logs: file → header → the columns wanted, under our names → values."""

from ope_datasets.files.folders import list_files
from ope_datasets.files.frames import as_frame
from ope_datasets.files.paths import FORMATS, format_of
from ope_datasets.files.reading import in_memory, read_logs
from ope_datasets.files.writing import write_logs

__all__ = ["FORMATS", "as_frame", "format_of", "in_memory", "list_files", "read_logs", "write_logs"]
