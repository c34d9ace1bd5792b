import torch.nn.functional as F
from surveyed import subject

SMALL = {"b": range(1, 5), "c": range(1, 5)}
WINDOW = {"stride": [1, 2], "padding": [0, 1]}


def conv(signature, function):
    return subject(signature, sizes={**SMALL, "o": range(1, 5), "k": [1, 2, 3]}, params=WINDOW)(
        function
    )


def on_images(function, **params):
    return subject("x[b, c, h, w] -> y[...]", sizes=SMALL, params=params)(function)


conv1d = conv("x[b, c, w], weight[o, c, k], bias[o] -> y[...]", F.conv1d)
conv2d = conv("x[b, c, h, w], weight[o, c, k, k], bias[o] -> y[...]", F.conv2d)
conv_transpose2d = conv("x[b, c, h, w], weight[c, o, k, k], bias[o] -> y[...]", F.conv_transpose2d)
avg_pool2d = on_images(F.avg_pool2d, kernel_size=[2, 3], **WINDOW)
max_pool2d = on_images(F.max_pool2d, kernel_size=[2, 3], **WINDOW)
adaptive_avg_pool2d = on_images(F.adaptive_avg_pool2d, output_size=[1, 2])
interpolate = on_images(F.interpolate, scale_factor=[2], mode=["nearest", "bilinear"])
unfold = on_images(F.unfold, kernel_size=[2], **WINDOW)
