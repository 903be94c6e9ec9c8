"""A variational autoencoder learns to draw MNIST's digits, or any other images in IDX files.

python examples/modules/autoencoder.py FOLDER
"""

import argparse

import numpy as np

import fastnn as nn
from fastnn.functional import normal_like, relu, sigmoid, softplus


class Autoencoder(nn.Module):
    """Encodes an image as a normal distribution, draws a code from it, and decodes that."""

    def __init__(self, pixels, width, dimensions):
        self.read, self.summarize = nn.Dense(width), nn.Dense(2 * dimensions)
        self.expand, self.paint = nn.Dense(width), nn.Dense(pixels)

    def decode(self, code):
        return self.paint(relu(self.expand(code)))

    def forward(self, image):
        mean, log_variance = np.split(self.summarize(relu(self.read(image))), 2, axis=1)
        # Written this way, the draw has a gradient for both the mean and the variance.
        code = mean + np.exp(log_variance / 2) * normal_like(mean)
        return {"logits": self.decode(code), "mean": mean, "log_variance": log_variance}


def cross_entropy(logits, image):
    return np.sum(softplus(logits) - image * logits, axis=1)


def negative_elbo(out, image):
    """The cost of the pixels given the code, and of the code given a standard normal prior."""
    divergence = out["mean"] ** 2 + np.exp(out["log_variance"]) - out["log_variance"] - 1
    return cross_entropy(out["logits"], image) + divergence.sum(axis=1) / 2


LOSS = nn.RowLoss(negative_elbo)


def network(pixels, width=256, dimensions=16):
    return [Autoencoder(pixels, width, dimensions)]


def as_text(images):
    """Side by side, and every other line only, because a character is twice as high as wide."""
    shades = np.array(list(" .:+#"))[np.rint(4 * np.hstack(images)[::2]).astype(int)]
    return "\n".join("".join(line) for line in shades)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="holds the four IDX files, gzipped or not")
    parser.add_argument("--epochs", type=int, default=3, help="default: %(default)s")
    options = parser.parse_args()
    if options.epochs < 1:
        parser.error("--epochs must be at least 1")
    try:
        images, _, test_images, _ = nn.datasets.load_idx(options.folder, flatten=False)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    X, X_test = images.reshape(len(images), -1), test_images.reshape(len(test_images), -1)

    model = nn.Sequential(network(pixels=X.shape[1]), seed=0)
    model.fit(X, X, loss=LOSS, optimizer=nn.Adam(2e-3), epochs=options.epochs, batch_size=100)

    ink = X.mean(axis=0).clip(1e-4, 1 - 1e-4)
    independent = cross_entropy(np.log(ink / (1 - ink)), X_test).mean()
    print("The cost of a new image, in nats")
    print(f"  each pixel on its own: {independent:.1f}")
    print(f"  autoencoder: {model.evaluate(X_test, X_test)['loss']:.1f}")

    autoencoder = model.layers[0]
    codes = np.random.default_rng(0).standard_normal((3, autoencoder.expand.W.shape[1]))
    print("Three images drawn from random codes")
    print(as_text(sigmoid(autoencoder.decode(codes)).reshape(3, len(images[0]), -1)))


if __name__ == "__main__":
    main()
