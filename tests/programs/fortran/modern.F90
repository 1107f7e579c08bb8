! The module mpi_f08, above all with array sections that are not contiguous.
#include "check.F90"

module callbacks
  use mpi_f08
  use iso_c_binding
  implicit none
contains
  subroutine keep_larger(left, right, count, datatype)
    type(c_ptr), value :: left, right
    integer :: count
    type(MPI_Datatype) :: datatype
    integer, pointer :: a(:), b(:)
    call c_f_pointer(left, a, [count])
    call c_f_pointer(right, b, [count])
    if (datatype == MPI_INTEGER) b = max(a, b)
  end subroutine
end module

program modern
  use callbacks
  use checks
  implicit none
  type(MPI_Comm), parameter :: world = MPI_COMM_WORLD
  integer :: rank, ranks, next, previous, i
  integer, asynchronous :: a(4, 5, 3), b(4, 5, 3)
  type(MPI_Request) :: pending(2)

  call MPI_Init()
  call MPI_Comm_rank(world, rank)
  call MPI_Comm_size(world, ranks)
  next = modulo(rank + 1, ranks)
  previous = modulo(rank - 1, ranks)
  a = of_rank(rank)
  b = -1
  select case (case_name())
  case ('basics'); call basics
  case ('messages'); call messages
  case ('collectives'); call collectives
  case ('windows'); call windows
#ifndef PORTABLE
  case ('components'); call components
  case ('refusals'); call refusals
  case ('recovery'); call recovery
#endif
  case default; error stop 'no such case'
  end select
  call MPI_Finalize()
  print '(a)', 'passed'
contains
  function of_rank(who)
    integer :: who, of_rank(4, 5, 3), place
    of_rank = reshape([(1000 * who + place, place=1, 60)], shape(of_rank))
  end function

  subroutine basics
    type(MPI_Status) :: status
    type(MPI_Op) :: op
    type(MPI_Comm) :: copy
    integer(MPI_COUNT_KIND) :: count
    integer(MPI_ADDRESS_KIND) :: value
    integer :: key, e
    logical :: flag
    call MPI_Sendrecv(a, 60_MPI_COUNT_KIND, MPI_INTEGER, next, 3, b, 60_MPI_COUNT_KIND, MPI_INTEGER, &
                      MPI_ANY_SOURCE, MPI_ANY_TAG, world, status, ierror=e)
    call MPI_Get_count(status, MPI_INTEGER, count)
    CHECK(e == MPI_SUCCESS .and. count == 60 .and. status%MPI_SOURCE == previous .and. status%MPI_TAG == 3)
    call MPI_Op_create(keep_larger, .true., op)
    call MPI_Allreduce(MPI_IN_PLACE, a, 60, MPI_INTEGER, op, world)
    CHECK(all(a == of_rank(ranks - 1)))
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, 0_MPI_ADDRESS_KIND)
    call MPI_Comm_set_attr(world, key, -7_MPI_ADDRESS_KIND)
    call MPI_Comm_idup(world, copy, pending(1))
    call MPI_Wait(pending(1), MPI_STATUS_IGNORE)
    call MPI_Comm_get_attr(copy, key, value, flag)
    CHECK(flag .and. value == -7 .and. copy /= world .and. pending(1) == MPI_REQUEST_NULL)
#ifndef PORTABLE
    block
      class(*), allocatable :: anything
      allocate (anything, source=copy)
      CHECK(storage_size(anything) == 32 .and. MPI_SUBARRAYS_SUPPORTED)
    end block
#endif
  end subroutine

  subroutine messages
    integer :: sent(4, 5, 3), row(18), count
    type(MPI_Datatype) :: pair, skipping
    sent = of_rank(previous)
    row = reshape(sent(4:1:-2, 1:5:2, :), [18])
    ! Every prefix: of a row, of a plane and of the whole.
    do count = 0, 18
      b = -1
      call MPI_Irecv(b(2:4, 2:4, 1:3:2), count, MPI_INTEGER, previous, 0, world, pending(1))
      call MPI_Isend(a(4:1:-2, 1:5:2, :), count, MPI_INTEGER, next, 0, world, pending(2))
      call MPI_Waitall(2, pending, MPI_STATUSES_IGNORE)
      CHECK(all(reshape(b(2:4, 2:4, 1:3:2), [count]) == row(:count)) .and. sum(merge(1, 0, b >= 0)) == count)
    end do
    ! These span elements, and the program may use those that the second leaves out.
    call MPI_Type_contiguous(2, MPI_INTEGER, pair)
    call MPI_Type_vector(2, 1, 2, MPI_INTEGER, skipping)
    call MPI_Type_commit(pair)
    call MPI_Type_commit(skipping)
    b = -1
    call MPI_Irecv(b(1, :, 1), 1, skipping, previous, 0, world, pending(1))
    b(1, 2, 1) = 77
    call MPI_Send(a(2, :, 1), 1, pair, next, 0, world)
    call MPI_Wait(pending(1), MPI_STATUS_IGNORE)
    CHECK(all(b(1, :, 1) == [sent(2, 1, 1), 77, sent(2, 2, 1), -1, -1]))
  end subroutine

  subroutine collectives
    integer :: total(4, 5, 3)
    logical :: flag
    total = ranks * of_rank(0) + 500 * ranks * (ranks - 1)
    call MPI_Allreduce(a(1, :, 1), b(2, :, 2), 5, MPI_INTEGER, MPI_SUM, world)
    CHECK(all(b(2, :, 2) == total(1, :, 1)))
    call MPI_Iallgather(a(3, 3, 3), 1, MPI_INTEGER, b(4, :, 1), 1, MPI_INTEGER, world, pending(1))
    flag = .false.
    do while (.not. flag)
      call MPI_Request_get_status(pending(1), flag, MPI_STATUS_IGNORE)
    end do
    CHECK(all(b(4, :ranks, 1) == [(1000 * i + 51, i=0, ranks - 1)]))
    b(4, 1, 1) = 5
    call MPI_Wait(pending(1), MPI_STATUS_IGNORE)
    CHECK(b(4, 1, 1) == 5)
    call MPI_Allreduce_init(a(1, 1, :), b(1, 1, :), 3, MPI_INTEGER, MPI_SUM, world, MPI_INFO_NULL, pending(1))
    do i = 1, 3
      a(1, 1, :) = i
      call MPI_Start(pending(1))
      call MPI_Wait(pending(1), MPI_STATUS_IGNORE)
      CHECK(all(b(1, 1, :) == i * ranks))
      b(1, 1, :) = 0
    end do
    call MPI_Request_free(pending(1))
    CHECK(all(b(1, 1, :) == 0))
  end subroutine

  subroutine windows
    type(MPI_Win) :: win
    integer :: theirs(4, 5, 3)
    theirs = of_rank(next)
    call MPI_Win_create(a, 240_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, world, win)
    call MPI_Win_fence(0, win)
    call MPI_Get(b(3, :, 2), 4, MPI_INTEGER, next, 0_MPI_ADDRESS_KIND, 4, MPI_INTEGER, win)
    call MPI_Win_fence(0, win)
    call MPI_F_sync_reg(b)
    CHECK(all(b(3, :, 2) == [theirs(:, 1, 1), -1]))
    call MPI_Win_free(win)
  end subroutine

#ifndef PORTABLE
  subroutine components
    type :: point
      integer :: x, y
    end type
    type(point), asynchronous :: points(8)
    character(len=4), asynchronous :: words(2)
    type(MPI_Datatype) :: fields(2)
    integer :: place
    points = point(0, 0)
    words = '....'
    call MPI_Irecv(points%y, 4, MPI_INTEGER, rank, 0, world, pending(1))
    call MPI_Irecv(words(:)(2:3), 4, MPI_CHARACTER, rank, 1, world, pending(2))
    call MPI_Send([1, 2, 3, 4], 4, MPI_INTEGER, rank, 0, world)
    call MPI_Send('abcd', 4, MPI_CHARACTER, rank, 1, world)
    call MPI_Waitall(2, pending, MPI_STATUSES_IGNORE)
    CHECK(all(points%x == 0) .and. all(points(:5)%y == [1, 2, 3, 4, 0]) .and. all(words == ['.ab.', '.cd.']))
    ! Two copies of one section, of which each request writes one field.
    do i = 1, 2
      call MPI_Type_create_indexed_block(2, 1, [i - 1, i + 1], MPI_INTEGER, fields(i))
      call MPI_Type_commit(fields(i))
      call MPI_Recv_init(points(6:8:2), 1, fields(i), rank, i, world, pending(i))
    end do
    call MPI_Startall(2, pending)
    do i = 2, 1, -1
      call MPI_Send([10 * i, 20 * i], 2, MPI_INTEGER, rank, i, world)
      call MPI_Waitany(2, pending, place, MPI_STATUS_IGNORE)
      CHECK(place == i .and. points(8)%y == 40)
    end do
    CHECK(all(points(6:)%x == [10, 0, 20]) .and. all(points(6:)%y == [20, 0, 40]))
  end subroutine

  subroutine says(code, class, part)
    integer :: code, class, found, length
    character(len=*) :: part
    character(len=MPI_MAX_ERROR_STRING) :: text
    call MPI_Error_class(code, found)
    call MPI_Error_string(code, text, length)
    CHECK(found == class .and. index(text, part) > 0)
  end subroutine

  subroutine refusals
    type(MPI_Win) :: win
    integer :: e
    call MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN)
    call MPI_Win_create(a(1, :, :), 60_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, world, win, e)
    call says(e, MPI_ERR_BUFFER, 'not contiguous')
    call MPI_Irecv(b(1, :, 1), 6, MPI_INTEGER, previous, 0, world, pending(1), e)
    call says(e, MPI_ERR_COUNT, 'array section')
    call MPI_Recv(b(1, :, 1), 3, MPI_2INTEGER, previous, 0, world, MPI_STATUS_IGNORE, e)
    call says(e, MPI_ERR_COUNT, 'array section')
    call MPI_Irecv(b(1, :, 1), 1, MPI_DATATYPE_NULL, previous, 0, world, pending(1), e)
    call says(e, MPI_ERR_TYPE, 'MPI_Irecv')
  end subroutine

  subroutine recovery
    type(MPI_Comm), asynchronous :: survivors
    integer, asynchronous :: flag
    integer :: e
    logical :: is_revoked
    call MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN)
    if (rank == 1) call kill(getpid(), 9)
    call MPI_Recv(b, 1, MPI_INTEGER, 1, 0, world, MPI_STATUS_IGNORE, e)
    CHECK(e /= MPI_SUCCESS)
    call MPIX_Comm_revoke(world)
    call MPIX_Comm_is_revoked(world, is_revoked)
    call MPIX_Comm_ishrink(world, survivors, pending(1))
    call MPI_Wait(pending(1), MPI_STATUS_IGNORE)
    call MPI_Comm_size(survivors, i)
    flag = not(2**rank)
    call MPIX_Comm_iagree(survivors, flag, pending(1))
    call MPI_Wait(pending(1), MPI_STATUS_IGNORE)
    CHECK(is_revoked .and. i == ranks - 1 .and. flag == not(2**ranks - 3))
  end subroutine
#endif
end program
