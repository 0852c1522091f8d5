"""SOAP (Vyas et al. 2024): Adam along the principal axes of each weight matrix's gradients.

Markers and hidden units are strongly correlated, which leaves Adam crawling along narrow valleys.
The matrices here are so small that turning them costs a fraction of a step.
"""

import torch
from torch import Tensor

BETAS = (0.9, 0.99)
EPS = 1e-6
# Of the gradients' covariances, per look at them.
MEMORY, LOOK_EVERY = 0.95, 2
# Early on the axes change quickly.
TURN_EVERY, FIRST_TURNS = 20, (2, 4, 8, 14, 30)
# A longer side, such as that of hundreds of batches, keeps its own axes.
LONGEST_SIDE = 256
# Biases, gains and the prior have further to go than weights, and take this multiple of the rate.
OTHERS = 3.0


class _Axes:
    """Of one matrix: for its rows and its columns, a covariance and that one's eigenvectors."""

    def __init__(self, like: Tensor) -> None:
        sides = [(side, size) for side, size in enumerate(like.shape) if size <= LONGEST_SIDE]
        self.covariances = {side: like.new_zeros(size, size) for side, size in sides}
        self.vectors = {side: torch.eye(size, device=like.device) for side, size in sides}

    def turned(self, x: Tensor, *, back: bool = False) -> Tensor:
        for side, vectors in self.vectors.items():
            vectors = vectors.T if back else vectors
            x = x @ vectors if side else vectors.T @ x
        return x

    def look_at(self, gradient: Tensor) -> None:
        for side, covariance in self.covariances.items():
            x = gradient.T if side else gradient
            covariance.addmm_(x, x.T, beta=MEMORY, alpha=1 - MEMORY)

    def follow(self, mean: Tensor, square: Tensor) -> None:
        """One round of power iteration. Adam's two moments are carried to the new axes."""
        for side, vectors in self.vectors.items():
            product = self.covariances[side] @ vectors
            strength = (vectors * product).sum(dim=0)
            # The ridge keeps axes along which nothing has been seen where they are.
            product += vectors * (1e-6 * strength.max() + 1e-30)
            found = torch.linalg.qr(product[:, strength.argsort(descending=True, stable=True)]).Q
            change = vectors.T @ found
            for moment, weights in ((mean, change), (square, change.square())):
                moment.copy_(moment @ weights if side else weights.T @ moment)
            vectors.copy_(found)


class Soap:
    """`matrices` are turned. For the `others` this is Adam, at `OTHERS` times the rate."""

    def __init__(self, matrices: list[Tensor], others: list[Tensor]) -> None:
        self.parameters = [*matrices, *others]
        # One tensor that the parameters are views of: most of a step then costs one call.
        self.flat = torch.nn.utils.parameters_to_vector(self.parameters).detach()
        torch.nn.utils.vector_to_parameters(self.flat, self.parameters)
        self.gradient, self.mean, self.square, self.move = self.flat.new_zeros(4, len(self.flat))
        self.typical = self.flat.new_zeros(())
        self.axes, self.views, start = list(map(_Axes, matrices)), [], 0
        for matrix in matrices:
            flats = self.gradient, self.mean, self.square, self.move
            self.views.append([x[start : start + matrix.numel()].view_as(matrix) for x in flats])
            start += matrix.numel()
        self.others = self.move[start:]

    def state(self) -> list[Tensor]:
        """All that a checkpoint must keep of it."""
        tables = [table for axes in self.axes for table in (axes.covariances, axes.vectors)]
        return [self.mean, self.square, self.typical, *(x for t in tables for x in t.values())]

    def _clip(self, step: int) -> None:
        """One stray cell can give a gradient thousands of times the typical one."""
        norm = self.gradient.norm()
        allowed = torch.minimum(norm, 2 * self.typical) if step > 1 else norm
        self.typical.lerp_(allowed, 0.05 if step > 1 else 1)
        self.gradient *= allowed / norm.clamp_min(1e-12)

    def step(self, loss: Tensor, step: int, rate: float) -> None:
        """`step` counts from 1."""
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        torch.cat([part.reshape(-1) for part in gradients], out=self.gradient)
        self._clip(step)
        for axes, (gradient, *_) in zip(self.axes, self.views, strict=True):
            if step % LOOK_EVERY == 0:
                axes.look_at(gradient)
            gradient.copy_(axes.turned(gradient))
        self.mean.lerp_(self.gradient, 1 - BETAS[0])
        self.square.lerp_(self.gradient.square_(), 1 - BETAS[1])
        spread = self.square.sqrt().div_((1 - BETAS[1] ** step) ** 0.5).add_(EPS)
        torch.div(self.mean, spread, out=self.move)
        for axes, (_, mean, square, move) in zip(self.axes, self.views, strict=True):
            move.copy_(axes.turned(move, back=True))
            if step % TURN_EVERY == 0 or step in FIRST_TURNS:
                axes.follow(mean, square)
        self.others *= OTHERS
        self.flat.sub_(self.move, alpha=rate / (1 - BETAS[0] ** step))
