"""MuralNet's losses written the plain way: each term runs VGG again, on the output and on the target."""

import torch
from torch.nn import functional as F

CONTENT = ("relu1_1", "relu2_1", "relu3_1", "relu4_1", "relu5_1")
STYLE = ("relu2_2", "relu3_4", "relu4_4", "relu5_2")


def features(vgg, picture, last="relu5_4"):
    x, found = (picture - vgg.mean) / vgg.std, {}
    for name, layer in zip(vgg.names[: vgg.names.index(last) + 1], vgg.features, strict=False):
        found[name] = x = layer(x)
    return found


def gram(x):
    flat = x.flatten(2)
    return flat @ flat.mT / x[0].numel()


def histogram_loss(output, target):
    output, target = output.flatten(2), target.flatten(2)
    matched = torch.empty_like(output).scatter_(2, output.argsort(dim=2), target.sort(dim=2).values)
    return F.mse_loss(output, matched)


def generator_terms(recipe, output, batch, histogram):
    vgg, target = recipe.vgg, batch.image
    terms = {"l1": F.l1_loss(output, target) / batch.mask.mean()}
    ours, theirs = features(vgg, output), features(vgg, target)
    terms["content"] = 0.1 * sum(F.l1_loss(ours[layer], theirs[layer]) for layer in CONTENT)
    ours, theirs = features(vgg, output), features(vgg, target)
    terms["style"] = 250 * sum(F.l1_loss(gram(ours[layer]), gram(theirs[layer])) for layer in STYLE)
    if histogram:
        ours, theirs = features(vgg, output)["relu4_1"], features(vgg, target)["relu4_1"]
        terms["histogram"] = 0.0005 * (histogram_loss(255 * output, 255 * target) + histogram_loss(ours, theirs))
    logits = recipe.adversary.discriminator(output)
    terms["adversarial"] = 0.1 * F.binary_cross_entropy_with_logits(logits, torch.ones_like(logits))
    return terms


def plain_terms(recipe, batch, second):
    """The terms of one step, under the names that the trainer logs."""
    output = recipe.model.structure(batch.image, batch.mask, batch.guide)
    terms = {f"srn_{name}": term for name, term in generator_terms(recipe, output, batch, second).items()}
    if second:
        output = recipe.model.corrected(output.detach(), batch.image, batch.mask)
        terms |= {f"ccn_{name}": term for name, term in generator_terms(recipe, output, batch, True).items()}
    fake, real = recipe.adversary.discriminator(output.detach()), recipe.adversary.discriminator(batch.image)
    terms["discriminator"] = (F.softplus(fake).mean() + F.softplus(-real).mean()) / 2
    return terms


def plain_step(recipe, optimizer, batch, second):
    terms = plain_terms(recipe, batch, second)
    for_discriminator = terms.pop("discriminator")
    sum(terms.values()).backward()
    recipe.adversary.zero_grad()
    for_discriminator.backward()
    optimizer.step()
    optimizer.zero_grad()
