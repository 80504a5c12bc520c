from benchmarks.models.cli import app

app(prog_name="python -m benchmarks.models")
