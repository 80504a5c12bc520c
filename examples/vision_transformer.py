"""Export a pretrained vision transformer from Hugging Face as a .pt2 file, for `tvm-acl run`.

It needs `pip install '.[torch]' transformers`.
"""

import argparse

import torch
from transformers import AutoModel


class Features(torch.nn.Module):
    """A .pt2 file's results must be tensors, not transformers' own classes."""

    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.network(image).last_hidden_state


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="the .pt2 file to write")
    parser.add_argument("--model", default="facebook/dinov2-small", help="its name, or a folder")
    parser.add_argument("--size", type=int, default=224, help="the image's side, in pixels")
    options = parser.parse_args()

    features = Features(AutoModel.from_pretrained(options.model)).eval()
    image = torch.zeros(1, 3, options.size, options.size)
    torch.export.save(torch.export.export(features, (image,)), options.file)


if __name__ == "__main__":
    main()
