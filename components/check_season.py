from components import component


@component
def check_season(run_id: str) -> None:
    """Fail the run unless the totals were published with no problem."""
    from wildtally.steps.season import check_season

    check_season(run_id)
