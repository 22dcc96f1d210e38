# Runs one stage of dvc.yaml with a Python that has afa, whether or not its environment is active.
installed=.venv/bin/python

python=$AFA_PYTHON
[ -x "$python" ] || { afa=$(command -v afa) && python=${afa%/*}/python; }
[ -x "$python" ] || python=$installed
[ -x "$python" ] || python=$(tr '\0' '\n' 2> /dev/null < "/proc/$PPID/cmdline" | head -n 1)  # DVC's
case ${python##*/} in python*) ;; *) python=python3 ;; esac
# Only afa's own checkout is imported from: elsewhere your files could shadow a library.
[ -f pipeline/stage.py ] || export PYTHONSAFEPATH=1
exec "$python" -m pipeline.stage "$@"
