module solver
contains
  subroutine relax(a)
    real :: a
    call inner
  contains
    subroutine inner
      a = a / 2
    end subroutine
  end subroutine
end module

subroutine old77(a)
  a = a + 1
end

program heat
  use solver
  real :: a = 1
  do k = 1, 1000
    call relax(a)
    call old77(a)
  end do
end
