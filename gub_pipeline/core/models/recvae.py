"""`recvae`: Shenbin et al., "RecVAE: a New Variational Autoencoder for Top-N Recommendations"."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from math import ceil, log, tau
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, linear, pad, scaled_dot_product_attention, silu

from gub_pipeline.core.graph import Graph, Ids
from gub_pipeline.core.model import Span, setting
from gub_pipeline.core.models.baseline import Autoencoder
from gub_pipeline.core.models.sampled import COPIES
from gub_pipeline.core.pairs import Pairs
from gub_pipeline.core.requests import Requests
from gub_pipeline.core.rules import Rules
from gub_pipeline.core.vectors import lookup, table

LAYERS, ENCODER_PASSES = 5, 3
PRIOR_WEIGHTS = (3 / 20, 3 / 4, 1 / 10)  # the standard normal, the old posterior, a wide normal
WIDE_LOG_VARIANCE = 10.0
BLOCK_SCORES = 1 << 22


class Encoder(nn.Module):
    """Densely connected layers with swish and layer normalisation, over a sparse input."""

    def __init__(self, items: int, width: int, dim: int) -> None:
        super().__init__()
        self.items, self.bias = table(items, width), nn.Parameter(torch.zeros(width))
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(LAYERS - 1))
        self.norms = nn.ModuleList(nn.LayerNorm(width, eps=0.1) for _ in range(LAYERS))
        self.out = nn.Linear(width, 2 * dim)

    def forward(self, own: Pairs, noise: float = 0) -> Tensor:
        """The posterior's mean and log variance, side by side."""
        values = dropout(own.counts[own.rows].rsqrt(), noise)
        total = last = self.norms[0](silu(own.times(self.items, values) + self.bias))
        for layer, norm in zip(self.layers, self.norms[1:], strict=True):
            last = norm(silu(layer(last) + total))
            total = total + last
        return self.out(last)


class RecVAE(Autoencoder):
    """An epoch is three passes that train the encoder on noisy input, and one for the decoder."""

    @dataclass(frozen=True)
    class Config:
        dim: int = setting(64, "Length of the latent vector.", ge=1, le=4096)
        width: int = setting(128, "Units in each layer of the encoder.", ge=1, le=4096)
        gamma: float = setting(0.005, "Weight of the KL term, for each of a user's items.", ge=0)
        dropout: float = setting(0.5, "Share of the input hidden from the encoder.", ge=0, lt=1)
        learning_rate: float = setting(0.003, "Adam's step size.", gt=0)
        batch_size: int = setting(500, "The most users in a step.", ge=1, le=65536)
        epochs: int = setting(60, "The most rounds of four passes in one phase.", ge=1)
        patience: int = setting(5, "Epochs with no gain before training stops; 0 never.", ge=0)

    SEARCH: ClassVar = {
        "dim": (32, 64, 200),
        "width": (128, 256, 600),
        "gamma": Span(0.001, 0.1, log=True),
        "learning_rate": Span(0.0003, 0.01, log=True),
    }
    AXES: ClassVar = {
        **Autoencoder.AXES,
        **dict.fromkeys(["encoder.items", "items", "biases"], ("item",)),
    }

    def __init__(self, config: Config, ids: Ids, rules: Rules) -> None:
        super().__init__(config, ids, rules)
        self.encoder = Encoder(len(ids.item), config.width, config.dim)
        self.items = table(len(ids.item), config.dim, (3 * config.dim) ** -0.5)
        self.biases = nn.Parameter(torch.zeros(len(ids.item)))

    @classmethod
    def footprint(cls, config: Any, graph: Graph) -> int:
        for_item = COPIES * (config.width + config.dim) + 4 * config.batch_size
        return 4 * (for_item * len(graph.ids.item) + 4 * config.dim * len(graph.ids.user))

    def score(self, requests: Requests) -> Tensor:
        mean = self.encoder(self.history(requests))[:, : self.config.dim]
        return linear(mean, self.items, self.biases)

    def learn(self, graph: Graph, pairs: Pairs, planned: int) -> Iterator[float]:
        config, pairs = self.config, pairs.select(pairs.rows.unique())
        items = pairs.columns.unique()
        users = len(pairs.counts)
        steps = ceil(users / config.batch_size)

        def adam(weights: Iterable[Tensor]) -> torch.optim.Adam:
            return torch.optim.Adam(weights, config.learning_rate, fused=True)

        def one_pass(optimizer: torch.optim.Adam, loss_of: Callable[..., Tensor]) -> float:
            total = torch.zeros((), device=graph.device)
            order = torch.randperm(users, device=graph.device)
            for batch, own in zip(
                order.tensor_split(steps), pairs.select(order).split(steps), strict=True
            ):
                loss = loss_of(batch, own)
                (loss / len(batch)).backward()
                optimizer.step()
                optimizer.zero_grad()
                total += loss.detach()
            return float(total) / users

        @torch.no_grad()
        def posteriors() -> Tensor:
            """Of the encoder as it stands: the decoder's input, and then the next prior."""
            return torch.cat([self.encoder(own) for own in pairs.split(steps)])

        def decoder() -> Tensor:
            return torch.cat([self.items, self.biases[:, None]], 1)

        def encoder_loss(batch: Tensor, own: Pairs) -> Tensor:
            posterior = self.encoder(own, config.dropout)
            latent = _draw(posterior)
            divergence = _log_density(latent, posterior) - log_prior(latent, old[batch])
            penalty = config.gamma * (own.counts * divergence.sum(1)).sum()
            return surprise_slope(own, latent, fixed, among) + penalty

        def decoder_loss(batch: Tensor, own: Pairs) -> Tensor:
            return surprise(own, _draw(old[batch]), decoder(), items)

        of_encoder, of_decoder = adam(self.encoder.parameters()), adam([self.items, self.biases])
        old = posteriors()
        while True:
            fixed = decoder().detach()
            among = fixed[items]
            for _ in range(ENCODER_PASSES):
                one_pass(of_encoder, encoder_loss)
            old = posteriors()
            yield one_pass(of_decoder, decoder_loss)


def surprise(own: Pairs, latent: Tensor, decoder: Tensor, items: Tensor) -> Tensor:
    """-log of the chance of the users' own items among `items`. A decoder row ends in its bias.

    Its gradient is in `decoder` alone, and is gathered a block of users at a time.
    """
    points, among = pad(latent, (0, 1), value=1), lookup(decoder, items)
    size, slope, sums = max(BLOCK_SCORES // len(items), 1), torch.zeros_like(among), []
    with torch.no_grad():
        for some, counts in zip(points.split(size), own.counts.split(size), strict=True):
            logits = some @ among.T
            highest = logits.amax(1)
            chances = torch.softmax(logits, 1, out=logits)
            sums.append((counts * (highest - chances.amax(1).log())).sum())
            slope.addmm_(chances.T, some * counts[:, None])
    along = ((among - among.detach()) * slope).sum()
    return torch.stack(sums).sum() + along - (points * own.times(decoder)).sum()


def surprise_slope(own: Pairs, latent: Tensor, decoder: Tensor, among: Tensor) -> Tensor:
    """Has the gradient of `surprise` in `latent` alone, which is one attention over the items."""
    points, keys = pad(latent, (0, 1), value=1), among[None, None]
    expected = scaled_dot_product_attention(points.detach()[None, None], keys, keys, scale=1)[0, 0]
    return (points * (own.counts[:, None] * expected - own.times(decoder))).sum()


def _draw(normal: Tensor) -> Tensor:
    mean, log_variance = normal.chunk(2, -1)
    return mean + torch.randn_like(mean) * (log_variance / 2).exp()


def _log_density(latent: Tensor, normal: Tensor) -> Tensor:
    mean, log_variance = normal.chunk(2, -1)
    return -(log_variance + log(tau) + (latent - mean).square() / log_variance.exp()) / 2


def log_prior(latent: Tensor, old: Tensor) -> Tensor:
    """The paper's composite prior."""
    standard = old.new_zeros(2)
    normals = (standard, old, torch.cat([standard[:1], standard[1:] + WIDE_LOG_VARIANCE]))
    parts = [_log_density(latent, n) + log(w) for n, w in zip(normals, PRIOR_WEIGHTS, strict=True)]
    return torch.stack(parts).logsumexp(0)
