! Included by the programs. A failed check names its line and ends the job.
#define CHECK(condition) call check(condition, __LINE__)

module checks
  implicit none
contains
  subroutine check(condition, line)
    logical, intent(in) :: condition
    integer, intent(in) :: line
    if (condition) return
    write (0, '(a, i0, a)') 'line ', line, ' failed'
    error stop 1
  end subroutine

  function case_name()
    character(len=40) :: case_name
    call get_command_argument(1, case_name)
  end function
end module
