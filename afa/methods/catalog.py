"""Every method. A new one is a folder, and an entry here after those that it needs."""

from afa.methods import fixed_list, ranking, refine, stopped_list
from afa.methods.own_method import installed_methods, own_spec
from afa.methods.rivals import aaco, dime, dqn, eddi, exact_tree, gdfs

_EARLIER = (
    ranking.STAGE1,
    ranking.STAGE2,
    fixed_list.FIXED_LIST,
    exact_tree.EXACT_TREE,
    gdfs.GDFS,
    dime.DIME,
    eddi.EDDI,
    aaco.AACO,
    dqn.DQN,
)
_LATER = (refine.REFINED, stopped_list.STOPPED_LIST, ranking.RANDOM, ranking.ORACLE)
_STEPS = (ranking.CLASSIFIER, ranking.RANKINGS, ranking.SEQUENCES)
TAKEN_NAMES = {"all_features", *(step.name for step in (*_STEPS, *_EARLIER, *_LATER))}
_INSTALLED = [
    own_spec(name, entry, f"A method of the package {entry.module.partition('.')[0]}")
    for name, entry in installed_methods().items()
    if name not in TAKEN_NAMES
]

METHODS = {spec.name: spec for spec in (*_EARLIER, *_INSTALLED, *_LATER)}
