"""Every method. A new one is a folder, and an entry here after those that it needs."""

from afa.methods import fixed_list, ranking, refine, stopped_list
from afa.methods.rivals import aaco, dime, dqn, eddi, exact_tree, gdfs

METHODS = {
    spec.name: spec
    for spec in (
        ranking.STAGE1,
        ranking.STAGE2,
        fixed_list.FIXED_LIST,
        exact_tree.EXACT_TREE,
        gdfs.GDFS,
        dime.DIME,
        eddi.EDDI,
        aaco.AACO,
        dqn.DQN,
        refine.REFINED,
        stopped_list.STOPPED_LIST,
        ranking.RANDOM,
        ranking.ORACLE,
    )
}
