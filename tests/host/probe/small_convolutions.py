"""Torch keeps oneDNN for large inputs, and its other 3D convolution is 20 times slower on the
tests' tiny VAEs. Running this file makes it use oneDNN at every size."""

import torch
from torch.nn.modules.utils import _triple

original = torch.nn.functional.conv3d


def conv3d(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    if x.device.type != "cpu" or x.dtype != torch.float32 or isinstance(padding, str):
        return original(x, weight, bias, stride, padding, dilation, groups)
    sizes = map(_triple, (padding, stride, dilation))
    return torch.mkldnn_convolution(x, weight, bias, *sizes, groups)


if torch.backends.mkldnn.is_available():
    torch.nn.functional.conv3d = conv3d
