"""Makes an untrained recognizer: from settings, or from a saved model to start from."""

import logging
from dataclasses import replace

from slr.clip import Clip
from slr.descent import Schedule
from slr.errors import SlrError
from slr.features.base import Features
from slr.files.saved_model import MAX_FILE_BYTES
from slr.models.system import BLANK, Network, System
from slr.models.unfilled import unfilled
from slr.recognizer import Recognizer
from slr.settings import SCHEDULED, Settings, taken_by

log = logging.getLogger("slr")

# These may differ from those of the model that training starts from.
FREE_SETTINGS = (*SCHEDULED, "dropout")


def labels_of(clips: list[Clip]) -> list[str]:
    labels = sorted({gloss for clip in clips if clip.split != "val" for gloss in clip.glosses})
    spelling: dict[str, str] = {}
    for label in labels:
        if (first := spelling.setdefault(label.casefold(), label)) != label:
            log.warning("%s and %s differ only in case, and are learnt as two signs", first, label)
    return labels


def schedule_of(system: System, settings: Settings) -> Schedule:
    schedule = replace(system.schedule, **{k: settings[k] for k in SCHEDULED if k in settings})
    return replace(schedule, least_steps=0, steps_per_label=0) if "epochs" in settings else schedule


def with_inherited(settings: Settings, system: System, parent: Recognizer) -> Settings:
    """Add the parent's settings that its weights depend on, and refuse any that differ."""
    same = parent.system is system
    if not system.can_continue:
        raise SlrError(f"{system.name} is estimated afresh, so it takes no model to start from")
    if not same and parent.system.name not in system.starts_from:
        raise SlrError(
            f"was trained with model {parent.system.name}, so cannot start one with {system.name}"
        )
    saved = taken_by(system.network, parent.network.settings)
    if same:
        saved |= vars(parent.features) | {"input": parent.features.kind}
    else:
        saved = {name: value for name, value in saved.items() if name not in FREE_SETTINGS}
    for name, asked in settings.items():
        was = tuple(saved[name]) if isinstance(saved.get(name), list) else saved.get(name, asked)
        if asked not in (was, "auto") and name not in FREE_SETTINGS:
            raise SlrError(f"was trained with {name} {was}, so cannot start one with {asked}")
    return saved | settings


def choose_features(
    system: System, clips: list[Clip], settings: Settings, parent: Recognizer | None
) -> Features:
    if parent and parent.system is system:
        return parent.features
    return system.features(clips, **taken_by(system.features, settings))


def check_network(
    system: System, features: Features, labels: list[str], settings: Settings
) -> None:
    """Refuse settings that do not fit together, before any time or memory is spent on them."""
    try:
        with unfilled():
            network = _new_network(system, features, labels, settings)
    except ValueError as error:
        raise SlrError(str(error)) from None
    if sum(weight.nbytes for weight in network.state_dict().values()) > MAX_FILE_BYTES:
        raise SlrError(f"these sizes make weights over the limit of {MAX_FILE_BYTES >> 30} GiB")


def untrained(
    system: System,
    features: Features,
    labels: list[str],
    settings: Settings,
    parent: Recognizer | None,
) -> Recognizer:
    network = _new_network(system, features, labels, settings)
    if not parent:
        network.load_pretrained()
        return Recognizer(system, labels, features, network)
    _inherit_weights(network, labels, parent)
    return Recognizer(system, labels, features, network, parent.signers, parent.has_unnamed_signers)


def _new_network(
    system: System, features: Features, labels: list[str], settings: Settings
) -> Network:
    # The features have the last word on a setting that both take: the data may lack a cue.
    own = taken_by(system.network, settings | taken_by(system.features, vars(features)))
    return system.network(features.size, len(labels) + 1, **own)


def _inherit_weights(network: Network, labels: list[str], parent: Recognizer) -> None:
    """Copy the weights that both have, and in the heads the rows of the labels that both know."""
    known = parent.token_of
    shared = {token: known[label] for token, label in enumerate(labels, 1) if label in known}
    shared[BLANK] = BLANK
    weights = network.state_dict()
    for name, weight in parent.network.state_dict().items():
        if name.startswith("heads."):
            if type(network) is type(parent.network):
                weights[name][list(shared)] = weight[list(shared.values())]
        elif name in weights:
            weights[name].copy_(weight)
