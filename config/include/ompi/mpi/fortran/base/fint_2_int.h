/* ompi/op/op.h includes this header, which Open MPI does not install. This is all that it uses. */
#ifndef ONC_CONFIG_FINT_2_INT_H
#define ONC_CONFIG_FINT_2_INT_H

#define OMPI_INT_2_FINT(value) ((MPI_Fint)(value))

#endif
