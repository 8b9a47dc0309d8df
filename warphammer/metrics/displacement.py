"""E_disp of WarpHammer's eqs. 17 to 20: are the object's features where they should be?"""

import torch
import torch.nn.functional as F
from torch import Tensor


def displacement_error(true: Tensor, made: Tensor, on_true: Tensor, on_made: Tensor) -> Tensor:
    """(T) for patch features (T, G, G, C), and masks (T, G, G) of the object's patches."""
    side, on_true, on_made = true.shape[1], on_true.flatten(1), on_made.flatten(1)
    true, made = (F.normalize(each.flatten(1, 2).float(), dim=2) for each in (true, made))
    likeness = (true @ made.mT).masked_fill_(~(on_true[:, :, None] & on_made[:, None]), -2)
    (best, there), back = likeness.max(2), likeness.argmax(1)
    here = torch.arange(side**2, device=true.device)
    mutual = (back.gather(1, there) == here) & (best > -2)
    rows, columns = (there // side - here // side).float(), (there % side - here % side).float()
    matches = mutual.sum(1)
    shift = (rows.hypot(columns) * mutual).sum(1) / matches / (2**0.5 * (side - 1))
    uncovered = 1 - 2 * matches / (on_true.sum(1) + on_made.sum(1))
    return ((shift + uncovered) / 2).where(matches > 0, 1)


def patches(masks: Tensor, side: int) -> Tensor:
    """The patches (T, side, side) that masks (T, H, W) cover by half or more."""
    return F.adaptive_avg_pool2d(masks.float(), side) >= 0.5
