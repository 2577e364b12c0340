"""All numba code. Importing any module here imports numba, so other packages import these modules lazily."""
