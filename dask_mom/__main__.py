"""``python -m dask_mom`` is the ``dask-mom`` command."""

from dask_mom._cli import main

if __name__ == "__main__":
    main()
