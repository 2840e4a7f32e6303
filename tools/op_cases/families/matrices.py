"""Solving, decomposing, and diagonals."""

from collections.abc import Iterator

import numpy as np

from ..calls import Call, call, normal


def calls() -> Iterator[Call]:
    for dtype in ("float64", "complex128"):
        square, rhs = normal(2, 3, 3, dtype=dtype), normal(2, 3, 2, dtype=dtype)
        for adjoint in (False, True):
            yield call("MatrixInverse", input=square, adjoint=adjoint)
            yield call("MatrixSolve", matrix=square, rhs=rhs, adjoint=adjoint)
            yield call("MatrixTriangularSolve", matrix=square[0], rhs=rhs, adjoint=adjoint, lower=adjoint)
        yield call("Cholesky", input=square @ square.conj().swapaxes(1, 2))
    yield call("MatrixInverse", input=np.ones((2, 2)))
    yield call("Cholesky", input=-np.eye(2))
    yield call("LogMatrixDeterminant", input=np.zeros((2, 0, 0)))
    yield call("SelfAdjointEigV2", input=normal(2, 3, 3), compute_v=False).unspecified(1)
    yield call("Svd", input=normal(2, 4, 3), compute_uv=False).unspecified(1, 2)
    for align in ("LEFT_RIGHT", "RIGHT_LEFT"):
        yield call("MatrixDiagPartV3", input=normal(2, 3, 4), k=[-1, 2], padding_value=9.0, align=align)
        yield call("MatrixSetDiagV3", input=normal(4, 3), diagonal=normal(3, 3), k=[-2, 0], align=align)
        yield call(
            "MatrixDiagV3", diagonal=normal(2, 2), k=[1, 2], num_rows=2, num_cols=4, padding_value=9.0, align=align
        )
    yield call("MatrixDiagPartV2", input=normal(3, 4), k=[-1, 1], padding_value=0.0)
    yield call("MatrixSetDiagV2", input=normal(3, 3), diagonal=normal(2), k=1)
    yield call("MatrixDiagV2", diagonal=normal(2), k=-1, num_rows=-1, num_cols=-1, padding_value=0.0)
    yield call("MatrixDiag", diagonal=normal(2, 3))
    yield call("MatrixDiagPart", input=normal(2, 3))
    yield call("MatrixSetDiag", input=normal(3, 2), diagonal=normal(2))
    yield call("Diag", diagonal=normal(2, 2))
    yield call("DiagPart", input=normal(3, 3))
    yield call("Lu", input=normal(2, 4, 4)).without_gradients()
    yield call("Lu", input=normal(3, 3, dtype="float64"), output_idx_type="int64").without_gradients()
    yield call("Lu", input=np.ones((2, 2)))
    general = normal(2, 3, 3, dtype="complex128")
    yield call("Eig", input=general, Tout="complex128").unspecified(1).without_gradients()
    yield (
        call("Eig", input=np.triu(normal(3, 3)).astype("complex64"), Tout="complex64", compute_v=False)
        .unspecified(1)
        .without_gradients()
    )
