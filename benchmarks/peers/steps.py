"""Training steps in PyTorch, on batches in the form that our models draw them."""

import torch
from torch.nn import functional as F


def descend(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def gan_step(g, d, g_optimizer, d_optimizer, step: dict, autocast, tuned: bool) -> torch.Tensor:
    """`tuned` scores real and fake as one batch, and takes no weight gradients of a frozen discriminator."""
    d.requires_grad_(True)
    for batch in step["critic"]:
        torch.compiler.cudagraph_mark_step_begin()
        label = batch.get("label")
        with autocast():
            with torch.no_grad():
                fake = g(batch["latent"], label).float()
            if tuned:
                both = d(torch.cat([batch["real"], fake]), None if label is None else label.repeat(2))
                real_logits, fake_logits = both.chunk(2)
            else:
                real_logits, fake_logits = d(batch["real"], label), d(fake, label)
        descend(d_optimizer, F.relu(1 - real_logits.float()).mean() + F.relu(1 + fake_logits.float()).mean())
    d.requires_grad_(not tuned)
    torch.compiler.cudagraph_mark_step_begin()
    batch = step["generator"]
    with autocast():
        loss = -d(g(batch["latent"], batch.get("label")).float(), batch.get("label")).float().mean()
    descend(g_optimizer, loss)
    return loss.detach().clone()  # The next step may reuse a CUDA graph's memory.


def stargan_step(g, d, g_optimizer, d_optimizer, step: dict) -> torch.Tensor:
    d.requires_grad_(True)
    for batch in step["critic"]:
        with torch.no_grad():
            fake = g(batch["real"], batch["target"])
        scores, logits = d(batch["real"])
        between = torch.lerp(fake, batch["real"], batch["epsilon"][:, None, None, None]).requires_grad_()
        (gradient,) = torch.autograd.grad(d(between)[0].sum(), between, create_graph=True)
        penalty = (gradient.flatten(1).norm(dim=1) - 1).square().mean()
        descend(
            d_optimizer,
            d(fake)[0].mean() - scores.mean() + F.cross_entropy(logits, batch["source"]) + 10 * penalty,
        )
    d.requires_grad_(False)
    batch = step["generator"]
    fake = g(batch["real"], batch["target"])
    scores, logits = d(fake)
    cycle = F.l1_loss(g(fake, batch["source"]), batch["real"])
    loss = -scores.mean() + F.cross_entropy(logits, batch["target"]) + 10 * cycle
    descend(g_optimizer, loss)
    return loss.detach()
