! Device buffers through each Fortran binding: build with -DF08, -DMODULE, or neither for mpif.h.
! Every call is also made on host arrays, and both must give the same bytes.
program fortran
  use, intrinsic :: iso_c_binding
#if defined(F08)
  use mpi_f08
#define HANDLE(kind) type(kind)
#elif defined(MODULE)
  use mpi
#endif
  implicit none
#if !defined(F08)
#define HANDLE(kind) integer
#if !defined(MODULE)
  include 'mpif.h'
#endif
#endif

  interface
    integer(c_int) function cuInit(flags) bind(c, name='cuInit')
      import
      integer(c_int), value :: flags
    end function
    integer(c_int) function cuRetain(context, device) bind(c, name='cuDevicePrimaryCtxRetain')
      import
      type(c_ptr) :: context
      integer(c_int), value :: device
    end function
    integer(c_int) function cuCtxSetCurrent(context) bind(c, name='cuCtxSetCurrent')
      import
      type(c_ptr), value :: context
    end function
    integer(c_int) function cuCtxSynchronize() bind(c, name='cuCtxSynchronize')
      import
    end function
    integer(c_int) function cuMemAlloc(address, bytes) bind(c, name='cuMemAlloc_v2')
      import
      type(c_ptr) :: address
      integer(c_size_t), value :: bytes
    end function
    integer(c_int) function cuMemcpy(to, from, bytes) bind(c, name='cuMemcpy')
      import
      type(c_ptr), value :: to, from
      integer(c_size_t), value :: bytes
    end function
  end interface

  ! The matrix of 4-byte words holds every type. Column 1 is the input, and column 2 the output.
  integer, parameter :: rows = 65536, columns = 8
  integer(c_size_t), parameter :: bytes = 4 * rows * columns
  integer, target :: host(rows, columns), found(rows, columns)
  integer, pointer :: device(:, :)
  type(c_ptr) :: context, address
  integer :: rank, ranks, error, i

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call require(ranks <= columns / 2, 'at most 4 ranks')
  call require(cuInit(0) == 0, 'cuInit')
  call require(cuRetain(context, 0) == 0, 'cuDevicePrimaryCtxRetain')
  call require(cuCtxSetCurrent(context) == 0, 'cuCtxSetCurrent')
  call require(cuMemAlloc(address, bytes) == 0, 'cuMemAlloc')
  call c_f_pointer(address, device, [rows, columns])

  call reduces('INTEGER', MPI_INTEGER, MPI_MIN, [(small(i), i = 1, rows)])
  call reduces('INTEGER8', MPI_INTEGER8, MPI_SUM, transfer([(int(small(i), 8), i = 1, rows)], 0, rows))
  call reduces('REAL', MPI_REAL, MPI_SUM, singles())
  call reduces('REAL8', MPI_REAL8, MPI_MAX, doubles())
  call reduces('DOUBLE_PRECISION', MPI_DOUBLE_PRECISION, MPI_SUM, doubles())
  call reduces('COMPLEX', MPI_COMPLEX, MPI_SUM, singles())
  call reduces('DOUBLE_COMPLEX', MPI_DOUBLE_COMPLEX, MPI_SUM, doubles())
  call reduces('LOGICAL', MPI_LOGICAL, MPI_LOR, transfer([(small(i) > 3, i = 1, rows)], 0, rows))
  call reduces('2INTEGER', MPI_2INTEGER, MPI_MINLOC, [(small(i), i = 1, rows)])
  call reduces('2REAL', MPI_2REAL, MPI_MAXLOC, singles())
  call reduces('2DOUBLE_PRECISION', MPI_2DOUBLE_PRECISION, MPI_MINLOC, doubles())

  call load([(rank * rows + i, i = 1, rows)])
  call move_sections(device)
  call move_sections(host)
  call compare('sections')
  call MPI_Finalize(error)
  if (rank == 0) print '(a)', 'Fortran: correct'

contains

  subroutine require(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (holds) return
    write (0, '(2a)') 'fortran: failed: ', what
    call MPI_Abort(MPI_COMM_WORLD, 1, error)
  end subroutine

  ! Whole numbers, so that no sum rounds.
  integer function small(index)
    integer, intent(in) :: index
    small = mod(index * (rank + 3), 11) - 5
  end function

  function singles()
    integer :: singles(rows), k
    singles = transfer([(real(small(k)), k = 1, rows)], 0, rows)
  end function

  function doubles()
    integer :: doubles(rows), k
    doubles = transfer([(dble(small(k)), k = 1, rows)], 0, rows)
  end function

  subroutine load(words)
    integer, intent(in) :: words(rows)
    host = -1
    host(:, 1) = words
    call require(cuMemcpy(address, c_loc(host), bytes) == 0, 'cuMemcpy')
    call require(cuCtxSynchronize() == 0, 'cuCtxSynchronize')
  end subroutine

  subroutine compare(what)
    character(*), intent(in) :: what
    call require(cuMemcpy(c_loc(found), address, bytes) == 0, 'cuMemcpy')
    call require(all(found == host) .and. any(found(:, 2) /= -1), what)
  end subroutine

  subroutine reduces(name, type, op, words)
    character(*), intent(in) :: name
    HANDLE(MPI_Datatype), intent(in) :: type
    HANDLE(MPI_Op), intent(in) :: op
    integer, intent(in) :: words(rows)
    integer :: size
    call MPI_Type_size(type, size, error)
    call load(words)
    call reduce_twice(device, 4 * rows / size, type, op)
    call reduce_twice(host, 4 * rows / size, type, op)
    call compare(name)
  end subroutine

  subroutine reduce_twice(matrix, count, type, op)
    integer, asynchronous :: matrix(rows, columns)
    integer, intent(in) :: count
    HANDLE(MPI_Datatype), intent(in) :: type
    HANDLE(MPI_Op), intent(in) :: op
    HANDLE(MPI_Request) :: request
    call MPI_Allreduce(matrix(:, 1), matrix(:, 2), count, type, op, MPI_COMM_WORLD, error)
    call MPI_Iallreduce(MPI_IN_PLACE, matrix(:, 1), count, type, op, MPI_COMM_WORLD, request, error)
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  end subroutine

  ! A section with gaps is named by a datatype, since the compiler would copy it with the CPU.
  subroutine move_sections(matrix)
    integer, asynchronous :: matrix(rows, columns)
    integer :: counts(ranks), places(ranks), k
    HANDLE(MPI_Datatype) :: block
    HANDLE(MPI_Request) :: request
    counts = rows / 8
    places = [((ranks - k) * (rows / 8), k = 1, ranks)]
    call MPI_Ialltoallv(matrix(101:, 1), counts, places, MPI_INTEGER, matrix(7:, 2), counts, places, &
                        MPI_INTEGER, MPI_COMM_WORLD, request, error)
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
    call MPI_Allreduce(matrix(:, 1:2), matrix(:, 3:4), 2 * rows, MPI_INTEGER, MPI_BXOR, MPI_COMM_WORLD, error)
    call MPI_Type_create_subarray(2, [rows, 4], [rows / 2, 3], [5, 1], MPI_ORDER_FORTRAN, MPI_INTEGER, &
                                  block, error)
    call MPI_Type_commit(block, error)
    call MPI_Sendrecv(matrix(:, 1:4), 1, block, mod(rank + 1, ranks), 0, matrix(:, 5:8), 1, block, &
                      mod(rank + ranks - 1, ranks), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    call MPI_Bcast(matrix(:, 1:4), 1, block, ranks - 1, MPI_COMM_WORLD, error)
    call MPI_Type_free(block, error)
    call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, matrix(:, 5:8), rows, MPI_INTEGER, &
                       MPI_COMM_WORLD, error)
  end subroutine

end program
