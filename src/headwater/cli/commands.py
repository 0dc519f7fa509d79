"""The table of commands, by group: each one's name, its function and its summary."""

PURPOSE = "Declare the data that should exist and how fresh it must be."
COMMANDS = {
    "Run": (
        ("dev", "serving:dev", "Keep assets fresh, and reload on edits."),
        ("serve", "serving:serve", "Keep assets fresh: scheduler, workers, watchers and web."),
        ("run", "building:run", "Build what is missing, stale, failed or late, then exit."),
        ("trigger", "building:trigger", "Run one job now."),
        ("backfill", "backfills:backfill", "Make a range of partitions complete."),
    ),
    "See": (
        ("status", "status:status", "Show the state of every asset."),
        ("why", "status:why", "Explain a state, what it waits for and when it runs next."),
        ("partitions", "partitions:partitions", "Show the completeness grid, or adopt data."),
        ("assets", "assets:app", "Inspect assets, or record an update by hand."),
        ("quality", "quality:app", "Show the results of checks, or accept a refused version."),
        ("alerts", "operating:alerts", "List alerts."),
        ("health", "operating:health", "Show the scheduler, workers, watchers and next runs."),
        ("projects", "deploying:projects", "List the projects, with their versions and errors."),
        ("lineage", "lineage:lineage", "Set declared reads and writes against those observed."),
    ),
    "Operate": (
        ("runs", "runs:app", "List, inspect, cancel and retry runs."),
        ("backfills", "backfills:app", "List, inspect, pause, resume and cancel backfills."),
        ("pause", "operating:pause", "Start no more runs, of some jobs or of all."),
        ("resume", "operating:resume", "Undo a pause."),
        ("reload", "deploying:reload", "Have the server load new code, with no downtime."),
        ("gc", "upkeep:gc", "Remove old values, logs and runs."),
        ("db", "upkeep:app", "Upgrade, back up or copy the ledger."),
    ),
    "People": (
        ("tokens", "access:app", "Create, list and revoke named tokens."),
        ("audit", "access:audit", "List who did what, and why."),
    ),
    "Develop": (
        ("init", "starter:init", "Write a small working project with a test."),
        ("check", "checking:check", "Validate the definitions, and warn of likely mistakes."),
        ("diff", "diffing:diff", "Show what loading the definitions would change."),
        ("simulate", "checking:simulate", "Forecast runs, work and lateness."),
        ("completion", "app:completion", "Print the completion script for a shell."),
    ),
}


def overview() -> str:
    """Return the top-level help. It needs no parser, whose import takes most of a start-up."""
    lines = ["Usage: headwater COMMAND [OPTIONS]", "", PURPOSE]
    for title, commands in COMMANDS.items():
        lines += ["", f"{title}:", *(f"  {name:<12}{summary}" for name, _, summary in commands)]
    lines += ["", "`headwater COMMAND --help` lists its options; --version shows the release."]
    return "\n".join(lines)
