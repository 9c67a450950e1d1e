"""The papers' equations, written plainly in TensorFlow with no rewrite and no code of the package.

A network is a function of a `Weights`, which holds copies of a model's variables by name.
"""

import re

import numpy as np
import tensorflow as tf


def name_of(variable):
    """A variable's path, without the repeat that a wrapper adds."""
    return re.sub(r"(^|/)([^/]+)/\2/", r"\1\2/", variable.path)


class Weights(dict):
    def __init__(self, model):
        super().__init__({name_of(v): tf.Variable(v.numpy(), trainable=v.trainable) for v in model.weights})
        self.trainable = {name: variable for name, variable in self.items() if variable.trainable}

    def kernel(self, layer, kind="kernel"):
        """W, or Miyato's W / sigma after one power iteration."""
        w = self[f"{layer}/{kind}"]
        if f"{layer}/u" not in self:
            return w
        matrix = tf.reshape(w, (-1, w.shape[-1]))
        v = tf.stop_gradient(tf.math.l2_normalize(matrix @ self[f"{layer}/u"]))
        u = tf.stop_gradient(tf.math.l2_normalize(tf.transpose(matrix) @ v))
        self[f"{layer}/u"].assign(u)
        return w / (tf.transpose(v) @ matrix @ u)[0, 0]

    def conv(self, layer, x, stride=1, padding="SAME"):
        return tf.nn.conv2d(x, self.kernel(layer), stride, padding) + self.get(f"{layer}/bias", 0.0)

    def dense(self, layer, x):
        return x @ self.kernel(layer) + self.get(f"{layer}/bias", 0.0)

    def norm(self, layer, x, latent=None, label=None):
        if f"{layer}/moving_mean" in self:
            mean, variance = tf.nn.moments(x, (0, 1, 2))
            for name, value in (("moving_mean", mean), ("moving_variance", variance)):
                self[f"{layer}/{name}"].assign(0.9 * self[f"{layer}/{name}"] + 0.1 * value)
        else:
            mean, variance = tf.nn.moments(x, (1, 2), keepdims=True)
        x = (x - mean) / tf.sqrt(variance + 1e-5)
        if f"{layer}/gamma" in self:
            return x * self[f"{layer}/gamma"] + self[f"{layer}/beta"]
        if latent is None:
            scale, shift = (
                tf.gather(self[f"{layer}/class_{k}/embeddings"], label) for k in ("scale", "shift")
            )
        else:
            scale, shift = (self.dense(f"{layer}/latent_{k}", latent) for k in ("scale", "shift"))
        return x * (1 + scale[:, None, None]) + shift[:, None, None]


def upsample(x, like=None):
    factor = 2 if like is None else like.shape[1] // x.shape[1]
    return tf.repeat(tf.repeat(x, factor, 1), factor, 2)


def pool(x):
    _, height, width, channels = x.shape
    return tf.reduce_mean(tf.reshape(x, (-1, height // 2, 2, width // 2, 2, channels)), (2, 4))


def shortcut(w, layer, kind, f_i, f_c):
    def projected(x):
        return w.conv(f"{layer}/projection", x) if f"{layer}/projection/kernel" in w else x

    if kind in ("identity", "sngan"):
        return f_c + projected(upsample(f_i, f_c))
    f_i, f_c = upsample(w.norm(f"{layer}/input_norm", f_i), f_c), w.norm(f"{layer}/feature_norm", f_c)
    both = tf.concat([f_c, f_i], -1)
    f_g = tf.sigmoid(w.conv(f"{layer}/gate", both))
    if kind == "gated":
        return w.conv(f"{layer}/mix", f_g * f_c + (1 - f_g) * w.conv(f"{layer}/refinement", both))
    f_o = f_g * projected(f_i) + ((1 - f_g) * f_c if kind.startswith("egs") else f_c)
    return w.conv(f"{layer}/mix", f_o) if kind.endswith("conv") else f_o


def count(w, pattern):
    return len({match[0] for name in w if (match := re.match(pattern, name))})


def generator(w, latent, label=None, kind="gated"):
    blocks = count(w, r"block\d")
    first, *parts = [latent] + [None] * blocks if kind == "sngan" else np.array_split(latent, blocks + 1, 1)
    x = tf.reshape(w.dense("stem", tf.constant(first)), (len(latent), 4, 4, -1))
    for number, part in enumerate(parts, 1):
        if part is not None and label is not None:
            part = tf.concat([part, tf.gather(w["classes/embeddings"], label)], 1)
        part = None if part is None else tf.convert_to_tensor(part)
        h = w.conv(
            f"block{number}_conv1", upsample(tf.nn.relu(w.norm(f"block{number}_norm1", x, part, label)))
        )
        h = w.conv(f"block{number}_conv2", tf.nn.relu(w.norm(f"block{number}_norm2", h, part, label)))
        x = shortcut(w, f"block{number}_shortcut", kind, x, h)
    return tf.tanh(w.conv("image_conv", tf.nn.relu(w.norm("image_norm", x))))


def discriminator(w, x, label=None):
    blocks = count(w, r"block\d")
    halvings = 2 if x.shape[1] == 32 else blocks - 1
    for number in range(1, blocks + 1):
        h = w.conv(f"block{number}_conv1", tf.nn.relu(x) if number > 1 else x)
        h = w.conv(f"block{number}_conv2", tf.nn.relu(h))
        x = h + (w.conv(f"block{number}_shortcut", x) if f"block{number}_shortcut/kernel" in w else x)
        x = pool(x) if number <= halvings else x
    features = tf.reduce_sum(tf.nn.relu(x), (1, 2))
    logit = w.dense("head", features)
    if label is None:
        return logit
    return logit + tf.reduce_sum(
        features * tf.gather(w.kernel("classes", "embeddings"), label), 1, keepdims=True
    )


def stargan_generator(w, image, target, kind="identity"):
    planes = tf.tile(tf.constant(target)[:, None, None], (1, *image.shape[1:3], 1))
    x = tf.nn.relu(w.norm("stem_norm", w.conv("stem", tf.concat([image, planes], -1))))
    for layer in ("down1", "down2"):
        x = tf.nn.relu(w.norm(f"{layer}_norm", w.conv(layer, x, 2, [[0, 0], [1, 1], [1, 1], [0, 0]])))
    for number in range(1, count(w, r"block\d") + 1):
        h = w.conv(
            f"block{number}_conv2",
            tf.nn.relu(w.norm(f"block{number}_norm1", w.conv(f"block{number}_conv1", x))),
        )
        x = shortcut(
            w, f"block{number}_shortcut", kind, x, h if kind == "gated" else w.norm(f"block{number}_norm2", h)
        )
    for layer in ("up1", "up2"):
        shape = (len(x), 2 * x.shape[1], 2 * x.shape[2], w[f"{layer}/kernel"].shape[2])
        x = tf.nn.relu(w.norm(f"{layer}_norm", tf.nn.conv2d_transpose(x, w[f"{layer}/kernel"], shape, 2)))
    return tf.tanh(w.conv("image_conv", x))


def stargan_discriminator(w, x):
    for number in range(1, count(w, r"conv\d") + 1):
        x = w.conv(f"conv{number}", x, 2, [[0, 0], [1, 1], [1, 1], [0, 0]])
        x = tf.maximum(x, 0.01 * x)
    class_kernel = tf.reshape(w["domains/kernel"], (*x.shape[1:], -1))
    return w.conv("patches", x), tf.nn.conv2d(x, class_kernel, 1, "VALID")[:, 0, 0]


def penalty(critic, real, fake, epsilon):
    epsilon = epsilon[:, None, None, None]
    between = tf.convert_to_tensor(epsilon * real + (1 - epsilon) * fake)
    with tf.GradientTape() as tape:
        tape.watch(between)
        scores = critic(between)
    gradient = tf.reshape(tape.gradient(scores, between), (len(real), -1))
    return tf.reduce_mean((tf.norm(gradient, axis=1) - 1) ** 2)


def gradients(w, loss):
    """The value of `loss()`, and its gradient by name."""
    with tf.GradientTape() as tape:
        value = loss()
    found = tape.gradient(value, w.trainable, unconnected_gradients="zero")
    return float(value), {name: tf.convert_to_tensor(each).numpy() for name, each in found.items()}


class Adam:
    """Kingma and Ba's algorithm, in the form at the end of their section 2."""

    def __init__(self, w, beta_1, beta_2):
        self.w, self.beta_1, self.beta_2, self.t = w, beta_1, beta_2, 0
        self.m, self.v = dict.fromkeys(w, 0.0), dict.fromkeys(w, 0.0)

    def minimize(self, loss, rate):
        value, found = gradients(self.w, loss)
        self.t += 1
        rate *= (1 - self.beta_2**self.t) ** 0.5 / (1 - self.beta_1**self.t)
        for name, gradient in found.items():
            self.m[name] = self.beta_1 * self.m[name] + (1 - self.beta_1) * gradient
            self.v[name] = self.beta_2 * self.v[name] + (1 - self.beta_2) * gradient**2
            self.w[name].assign_sub(rate * self.m[name] / (np.sqrt(self.v[name]) + 1e-8))
        return value
