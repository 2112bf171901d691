"""The error of a study's grid, from some of its own runs."""

import logging

from ash3demu.arrays import Floats
from ash3demu.config.config import Sites
from ash3demu.core.scenarios import Scenarios
from ash3demu.engine.grid_error import GridError, grid_error
from ash3demu.errors import InputError
from ash3demu.study.store.folder import Study

log = logging.getLogger(__name__)


def study_grid_error(
    study: Study, scenarios: Scenarios, sites: Sites, at_sites_mm: Floats
) -> GridError | None:
    """None for imported results, whose grid is unknown, or if the study's weather has gone."""
    if study.imported or study.config.template is not None:
        return None
    try:
        scenarios = study.library().attached(study.config, scenarios)
        return grid_error(study.config, scenarios, sites, at_sites_mm)
    except InputError as error:
        log.warning("The grid's own error cannot be measured without the weather. %s", error)
        return None
