"""Solves the 5-point Laplacian on a 64 by 64 grid in four ways, and prints each solution's norm."""

from petsc4py import PETSc

SIDE = 64

matrix = PETSc.Mat().createAIJ(SIDE * SIDE, nnz=5)
for row in range(*matrix.getOwnershipRange()):
    y, x = divmod(row, SIDE)
    matrix[row, row] = 4
    for near_y, near_x in ((y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)):
        if 0 <= near_y < SIDE and 0 <= near_x < SIDE:
            matrix[row, near_y * SIDE + near_x] = -1
matrix.assemble()

for method in ("gamg", "hypre", "mumps", "superlu_dist"):
    solution, ones = matrix.createVecs()
    ones.set(1)
    solver = PETSc.KSP().create()
    solver.setOperators(matrix)
    solver.setTolerances(rtol=1e-13)
    if method in ("gamg", "hypre"):
        solver.getPC().setType(method)
    else:
        solver.setType("preonly")
        solver.getPC().setType("lu")
        solver.getPC().setFactorSolverType(method)
    solver.solve(ones, solution)
    PETSc.Sys.Print(f"{method} on {PETSc.COMM_WORLD.size}: {solution.norm():.6f}")
