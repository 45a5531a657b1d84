# shellcheck shell=sh
# Apptainer reads this inside the container, after the image's settings and the owner's.
# If neither has set PYTHONPATH, it goes on to restore the job's from __exported_env__,
# unless --cleanenv has dropped that. The job's begins with the adapter already.
if [ -n "${_GAVEL_ADAPTER:-}" ]; then
	case "${PYTHONPATH:-}:" in
	"$_GAVEL_ADAPTER":*) ;;
	:)
		case "${PYTHONPATH+set}:${__exported_env__:-}" in
		:*"PYTHONPATH=$_GAVEL_ADAPTER"*) ;;
		*) export PYTHONPATH="$_GAVEL_ADAPTER" ;;
		esac
		;;
	*) export PYTHONPATH="$_GAVEL_ADAPTER:$PYTHONPATH" ;;
	esac
fi
