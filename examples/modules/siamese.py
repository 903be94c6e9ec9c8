"""A Siamese network learns whether two images show the same digit, and is never told which.

python examples/modules/siamese.py
"""

import numpy as np
from sklearn.metrics import roc_auc_score

import fastnn as nn
from fastnn.functional import relu


class Siamese(nn.Module):
    """The distance between two images, once the same layers have made a point of each."""

    def __init__(self, width, dimensions):
        self.first, self.second = nn.Dense(width), nn.Dense(width)
        self.last = nn.Dense(dimensions, bias=False)  # a bias would move both points alike

    def place(self, image):
        return self.last(relu(self.second(relu(self.first(image)))))

    def forward(self, pair):
        return np.linalg.norm(self.place(pair["left"]) - self.place(pair["right"]), axis=1)


def contrastive(distance, same):
    """Pulls matching images together, and pushes the others apart until they are 1 away."""
    return np.where(same, distance, relu(1 - distance)) ** 2


LOSS = nn.RowLoss(contrastive)


def network(width=128, dimensions=16):
    return [Siamese(width, dimensions)]


def draw_pairs(images, digits, count, rng):
    """Pairs of two different images, half of them of the same digit, and which those are."""
    left, right = np.triu_indices(len(images), 1)
    same = digits[left] == digits[right]
    chosen = np.hstack([rng.choice(np.flatnonzero(kind), count // 2) for kind in (same, ~same)])
    return {"left": images[left[chosen]], "right": images[right[chosen]]}, same[chosen]


def main():
    X, y, X_test, y_test = nn.datasets.load_digits()
    rng = np.random.default_rng(0)
    pairs, same = draw_pairs(X, y, 25_600, rng)

    model = nn.Sequential(network(), seed=0)
    model.fit(pairs, same, loss=LOSS, optimizer=nn.Adam(1e-3), epochs=8, batch_size=128)

    pairs, same = draw_pairs(X_test, y_test, 10_000, rng)
    in_pixels = np.linalg.norm(pairs["left"] - pairs["right"], axis=1)
    print("How often a matching pair of new images is closer than a pair that does not match")
    print(f"  pixels: {roc_auc_score(same, -in_pixels):.4f}")
    print(f"  network: {roc_auc_score(same, -model.predict(pairs)):.4f}")


if __name__ == "__main__":
    main()
