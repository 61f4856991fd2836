"""What the experiments on a user's file share."""

from pathlib import Path
from typing import Annotated, Literal

from labctl import Advanced, Experiment
from labctl.readers import Table, read_table


class FromFile(Experiment):
    file: Path
    """Delimited text, a spreadsheet, LVM, TDMS, Touchstone, NumPy, MATLAB or HDF5."""
    columns: str = ""
    """Which column is what, where the file does not say, as in frequency=1:GHz,x=2,y=3."""
    part: Annotated[str | None, Advanced] = None
    """The sheet, group or array, in a file that has several."""
    decimal: Annotated[Literal["point", "comma"] | None, Advanced] = None
    """For a text in which 1,234 could mean either."""

    def read(self) -> Table:
        return read_table(self.file, self.part, self.decimal)
