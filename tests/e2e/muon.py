"""Makes torch.optim.Muon an oracle for convolutions, and in float64."""

import torch


def as_matrix(tensor):
    return tensor.view(len(tensor), -1)


def unrounded(monkeypatch):
    """PyTorch's Muon orthogonalises a bfloat16 copy. With this the copy keeps its type, and all else is unchanged."""
    monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)


def muon_for_filters(groups, **options):
    """PyTorch's Muon refuses filters, so it is given matrices that share their memory."""
    matrices = {weight: as_matrix(weight.detach()) for group in groups for weight in group["params"]}
    flattened = [group | {"params": [matrices[weight] for weight in group["params"]]} for group in groups]

    def lend_gradients(*_):
        for weight, matrix in matrices.items():
            matrix.grad = as_matrix(weight.grad)

    optimizer = torch.optim.Muon(flattened, **options)
    optimizer.register_step_pre_hook(lend_gradients)
    return optimizer
