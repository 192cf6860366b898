"""MPIX_BFLOAT16 and its ops SUM, PROD, MIN and MAX, for mpi4py. docs/bfloat16.md has the rules."""

import ctypes
import os

from mpi4py import MPI

__all__ = ["BFLOAT16", "MAX", "MIN", "PROD", "SUM"]

if not MPI.Is_initialized():
    raise ImportError("mpix_bfloat16 needs MPI to be running; import it after MPI.Init()")
if MPI.get_vendor()[0] != "Open MPI":
    raise ImportError("mpix_bfloat16 needs an mpi4py that runs on Open MPI")

# This file is installed in ompi-nccl/python, below the library's folder.
_folder = os.path.dirname(os.path.realpath(__file__))
_library = ctypes.CDLL(os.path.join(_folder, "..", "..", "libompi_nccl_stream.so.0"))
for _function in (_library.MPIX_Bfloat16_type, _library.MPIX_Bfloat16_op, _library.MPI_Op_f2c):
    _function.restype = ctypes.c_void_p


# Handles pass as Fortran's integers, which every release of mpi4py takes.
def _counterpart(predefined: MPI.Op) -> MPI.Op:
    handle = _library.MPIX_Bfloat16_op(ctypes.c_void_p(_library.MPI_Op_f2c(predefined.py2f())))
    return MPI.Op.f2py(_library.MPI_Op_c2f(ctypes.c_void_p(handle)))


BFLOAT16 = MPI.Datatype.f2py(_library.MPI_Type_c2f(ctypes.c_void_p(_library.MPIX_Bfloat16_type())))
SUM, PROD, MIN, MAX = map(_counterpart, (MPI.SUM, MPI.PROD, MPI.MIN, MPI.MAX))
