! The module mpi: the arguments that Fortran and C pass differently.
#include "check.F90"

module callbacks
  use mpi
  use checks
  implicit none
  integer, parameter :: ak = MPI_ADDRESS_KIND
  integer(ak) :: deleted = 0
  integer :: heard(2) = 0
contains
  subroutine add_state(comm, key, state, old, new, flag, e)
    integer :: comm, key, e
    integer(ak) :: state, old, new
    logical :: flag
    CHECK(comm == MPI_COMM_WORLD .and. key /= MPI_KEYVAL_INVALID)
    new = old + state
    flag = .true.
    e = MPI_SUCCESS
  end subroutine

  subroutine note_deletion(comm, key, value, state, e)
    integer :: comm, key, e
    integer(ak) :: value, state
    deleted = value - state
    e = MPI_SUCCESS
  end subroutine

  subroutine hear(handle, code)
    integer :: handle, code
    heard = [handle, code]
  end subroutine

  subroutine query(state, status, e)
    integer(ak) :: state
    integer :: status(MPI_STATUS_SIZE), e
    status(MPI_TAG) = int(state)
    call MPI_Status_set_elements(status, MPI_INTEGER, 3, e)
  end subroutine

  subroutine release(state, e)
    integer(ak) :: state
    integer :: e
    state = -state
    e = MPI_SUCCESS
  end subroutine

  subroutine cancel(state, complete, e)
    integer(ak) :: state
    logical :: complete
    integer :: e
    if (.not. complete) state = state + 1
    e = MPI_SUCCESS
  end subroutine

  subroutine scale(user, datatype, count, file, position, state, e)
    integer :: user(*), datatype, count, file(*), e
    integer(MPI_OFFSET_KIND) :: position
    integer(ak) :: state
    file(:count) = int(state) * user(position + 1:position + count)
    e = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER)
  end subroutine

  subroutine extent_in_file(datatype, extent, state, e)
    integer :: datatype, e
    integer(ak) :: extent, state
    extent = 4
    e = MPI_SUCCESS
  end subroutine
end module

program classic
  use callbacks
  use iso_c_binding
  implicit none
  integer, parameter :: world = MPI_COMM_WORLD
  integer :: rank, ranks, e

  call MPI_Init(e)
  call MPI_Comm_rank(world, rank, e)
  call MPI_Comm_size(world, ranks, e)
  select case (case_name())
  case ('strings'); call strings
  case ('requests'); call requests
  case ('attributes'); call attributes
  case ('sentinels'); call sentinels
  case ('files'); call files
  case ('spawn'); call spawn
  case default; error stop 'no such case'
  end select
  call MPI_Finalize(e)
  print '(a)', 'passed'
contains
  subroutine strings
    character(len=MPI_MAX_OBJECT_NAME) :: name
    character(len=4) :: short(2)
    integer :: info, length
    logical :: flag
    call MPI_Comm_set_name(world, '  a b  ', e)
    name = repeat('x', len(name))
    call MPI_Comm_get_name(world, name, length, e)
    CHECK(name == '  a b' .and. length == 5)
    call MPI_Info_create(info, e)
    call MPI_Info_set(info, ' key ', '  one two ', e)
    call MPI_Info_get_nthkey(info, 0, name, e)
    CHECK(name == 'key')
    short = 'kept'
    length = 0
    call MPI_Info_get_string(info, 'key', length, short(1), flag, e)
    CHECK(flag .and. length == 7 .and. short(1) == 'kept')
    length = 3
    call MPI_Info_get_string(info, 'absent', length, short(1), flag, e)
    CHECK(.not. flag .and. length == 3 .and. short(1) == 'kept')
    call MPI_Info_get_string(info, 'key', length, name, flag, e)
    CHECK(length == 7 .and. name == 'one')
    call MPI_Info_get(info, 'key', 100, short(1), flag, e)
    CHECK(short(1) == 'one' .and. short(2) == 'kept')
  end subroutine

  subroutine requests
    integer :: pending(3), statuses(MPI_STATUS_SIZE, 3), places(3), place, count, i
    integer(ak), volatile :: state
    pending = MPI_REQUEST_NULL
    call MPI_Waitany(3, pending, place, MPI_STATUS_IGNORE, e)
    CHECK(place == MPI_UNDEFINED)
    do i = 2, 3
      call MPI_Irecv(count, 0, MPI_INTEGER, MPI_PROC_NULL, 0, world, pending(i), e)
    end do
    call MPI_Waitany(2, pending, place, MPI_STATUS_IGNORE, e)
    call MPI_Waitsome(3, pending, count, places, statuses, e)
    CHECK(place == 2 .and. count == 1 .and. places(1) == 3)
    state = 40
    call MPI_Grequest_start(query, release, cancel, state, pending(1), e)
    call MPI_Cancel(pending(1), e)
    call MPI_Grequest_complete(pending(1), e)
    call MPI_Waitall(3, pending, statuses, e)
    call MPI_Get_count(statuses(:, 1), MPI_INTEGER, count, e)
    CHECK(count == 3 .and. statuses(MPI_TAG, 1) == 41 .and. state == -41)
  end subroutine

  subroutine attributes
    interface
      integer(c_int) function get_in_c(comm, key, value, flag) bind(C, name='MPI_Comm_get_attr')
        import
        integer(c_int), value :: comm, key
        type(c_ptr) :: value
        integer(c_int) :: flag
      end function
      integer(c_int) function set_in_c(comm, key, value) bind(C, name='MPI_Comm_set_attr')
        import
        integer(c_int), value :: comm, key
        type(c_ptr), value :: value
      end function
    end interface
    integer(ak), parameter :: large = 2_ak**40
    integer(ak) :: value, address
    integer(ak), pointer :: seen
    type(c_ptr) :: pointer
    integer :: key, copy, found, win
    integer, target :: memory(5)
    logical :: flag
    call MPI_Comm_create_keyval(add_state, note_deletion, key, 3_ak, e)
    call MPI_Comm_set_attr(world, key, large, e)
    call MPI_Comm_dup(world, copy, e)
    call MPI_Comm_get_attr(copy, key, value, flag, e)
    CHECK(flag .and. value == large + 3)
    CHECK(get_in_c(copy, key, pointer, found) == MPI_SUCCESS)
    call c_f_pointer(pointer, seen)
    CHECK(seen == large + 3)
    CHECK(set_in_c(copy, key, c_loc(memory)) == MPI_SUCCESS)
    CHECK(deleted == large)
    call MPI_Get_address(memory, address, e)
    call MPI_Comm_get_attr(copy, key, value, flag, e)
    CHECK(value == address)

    call MPI_Win_create(memory, 20_ak, 4, MPI_INFO_NULL, world, win, e)
    call MPI_Win_get_attr(win, MPI_WIN_BASE, value, flag, e)
    CHECK(value == address)
    call MPI_Win_get_attr(win, MPI_WIN_SIZE, value, flag, e)
    CHECK(value == 20)
    call MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, value, flag, e)
    CHECK(value == 4)
    call MPI_Win_free(win, e)
  end subroutine

  subroutine sentinels
    integer, volatile :: word
    integer :: absolute, graph, degrees(2), none(1), bytes
    integer(ak) :: address(1)
    logical :: weighted
    type(c_ptr) :: memory
    real, pointer :: reals(:)
    word = rank + 5
    call MPI_Get_address(word, address(1), e)
    call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, absolute, e)
    call MPI_Type_commit(absolute, e)
    call MPI_Bcast(MPI_BOTTOM, 1, absolute, 0, world, e)
    call MPI_Allreduce(MPI_IN_PLACE, word, 1, MPI_INTEGER, MPI_SUM, world, e)
    CHECK(word == 5 * ranks)
    none = 0
    call MPI_Dist_graph_create_adjacent(world, 0, none, MPI_UNWEIGHTED, 0, none, MPI_UNWEIGHTED, &
                                        MPI_INFO_NULL, .false., graph, e)
    call MPI_Dist_graph_neighbors_count(graph, degrees(1), degrees(2), weighted, e)
    CHECK(.not. weighted)
    call MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0, e)
    call MPI_Bsend(word, 1, MPI_INTEGER, rank, 0, world, e)
    call MPI_Recv(none, 1, MPI_INTEGER, rank, 0, world, MPI_STATUS_IGNORE, e)
    call MPI_Buffer_detach(none, bytes, e)
    CHECK(none(1) == word)
    call MPI_Alloc_mem(8_ak, MPI_INFO_NULL, memory, e)
    call c_f_pointer(memory, reals, [2])
    call MPI_Sizeof(reals, bytes, e)
    call MPI_Free_mem(reals, e)
    CHECK(bytes == 4)
  end subroutine

  subroutine files
    integer(MPI_OFFSET_KIND), parameter :: start = 0
    integer :: file, handler, got(2), class
    character(len=MPI_MAX_ERROR_STRING) :: text
    call MPI_Register_datarep('scaled', MPI_CONVERSION_FN_NULL, scale, extent_in_file, 10_ak, e)
    call MPI_File_open(world, 'data   ', MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file, e)
    call MPI_File_set_view(file, start + 8 * rank, MPI_INTEGER, MPI_INTEGER, 'scaled', MPI_INFO_NULL, e)
    call MPI_File_write_at(file, start, [1, rank], 2, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    call MPI_File_read_at(file, start, got, 2, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    CHECK(all(got == [10, 10 * rank]))
    call MPI_File_create_errhandler(hear, handler, e)
    call MPI_File_set_errhandler(file, handler, e)
    call MPI_File_read_at(file, start, got, -1, MPI_INTEGER, MPI_STATUS_IGNORE, e)
    CHECK(all(heard == [file, e]))
    call MPI_Error_class(heard(2), class, e)
    call MPI_Error_string(heard(2), text, got(1), e)
    CHECK(class == MPI_ERR_COUNT .and. index(text, 'count') > 0 .and. len_trim(text) == got(1))
    call MPI_File_close(file, e)
    CHECK(file == MPI_FILE_NULL)
  end subroutine

  subroutine spawn
    character(len=4096) :: programs(2)
    character(len=8) :: words(2, 4), word
    integer :: inter, own
    call MPI_Comm_get_parent(inter, e)
    if (inter == MPI_COMM_NULL) then
      call get_command_argument(0, programs(1))
      programs(2) = ' '//programs(1)(:4095)
      words(1, :) = [character(len=8) :: 'spawn', ' a b', ' ', 'unseen']
      words(2, :) = [character(len=8) :: 'spawn', 'c', 'd', ' ']
      ! The others' arrays have no end.
      if (rank > 0) words = 'x'
      call MPI_Comm_spawn_multiple(2, programs, words, [1, 1], [MPI_INFO_NULL, MPI_INFO_NULL], 0, &
                                   world, inter, MPI_ERRCODES_IGNORE, e)
    else
      call get_command_argument(2, word)
      own = command_argument_count()
      CHECK(own == 2 + rank .and. word == merge('a b', 'c  ', rank == 0))
    end if
    call MPI_Comm_disconnect(inter, e)
  end subroutine
end program
