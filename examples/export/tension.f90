! Pulls a bar to 1.5 times its length, and finds by Newton's method the lateral stretch that leaves its sides free.
program tension
  use, intrinsic :: iso_fortran_env, only: real64
  use stress_module, only: stress_gradient
  implicit none
  real(real64), parameter :: mu = 1, lam = 2
  real(real64) :: F(3, 3), P(3, 3), tangent(3, 3, 3, 3), lateral
  integer :: step

  lateral = 1
  do step = 1, 6
    F = 0
    F(1, 1) = 1.5_real64
    F(2, 2) = lateral
    F(3, 3) = lateral
    call stress_gradient(F, mu, lam, P, tangent)
    lateral = lateral - P(2, 2) / (tangent(2, 2, 2, 2) + tangent(2, 2, 3, 3))
  end do
  print *, lateral, P(1, 1)
end program tension
