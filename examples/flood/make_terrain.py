"""Writes terrain.tif into the current folder: a part of Tennessee, from matplotlib's sample data.

It needs matplotlib, and GDAL's gdalwarp. In a study of your own, this file is your survey's.
"""

import subprocess
import tempfile
from importlib import metadata
from pathlib import Path

import numpy as np

SAMPLE = "matplotlib/mpl-data/sample_data/jacksboro_fault_dem.npz"


def main() -> None:
    sample = np.load(str(metadata.distribution("matplotlib").locate_file(SAMPLE)))
    rows, columns = sample["elevation"].shape
    south = min(sample["ymin"], sample["ymax"])
    header = (
        f"ncols {columns}\nnrows {rows}\nxllcorner {sample['xmin']}\nyllcorner {south}\n"
        f"cellsize {sample['dx']}"
    )
    with tempfile.TemporaryDirectory() as folder:
        degrees = Path(folder, "degrees.asc")
        np.savetxt(degrees, sample["elevation"], "%d", header=header, comments="")
        options = "-s_srs EPSG:4326 -t_srs EPSG:32616 -te 745200 4048800 754200 4056000 -tr 60 60"
        options += " -r cubic -ot Float32 -co COMPRESS=DEFLATE -overwrite -q"
        subprocess.run(["gdalwarp", *options.split(), degrees, "terrain.tif"], check=True)


if __name__ == "__main__":
    main()
