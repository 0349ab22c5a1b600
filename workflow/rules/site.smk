"""The index and the interactive atlas of whichever studies results/ holds."""

from deatlas.studies.directories import RESULTS_DIRECTORY


use rule stage from base as site with:
    """Write the index and the interactive atlas."""
    input:
        PLANNER.list_site_inputs,
    output:
        site_directory=declare_site(RESULTS_DIRECTORY),
    params:
        stage=SiteStage(RESULTS_DIRECTORY),
    localrule: True
