# shellcheck shell=bash
# Completes prof's options. The build appends _prof_options, which lists them, and _prof_values, which gives an
# option's choices or FILE, and fails for a flag.

_prof() {
  local word=${COMP_WORDS[COMP_CWORD]} option='' values i
  # Bash makes "=", ":" and "@" words of their own.
  for ((i = 1; i < COMP_CWORD; i++)); do
    case ${COMP_WORDS[i]} in
      =) ;;
      : | @) option=-k ;;
      *)
        if [[ -n $option ]]; then
          option=''
        elif _prof_values "${COMP_WORDS[i]}" >/dev/null; then
          option=${COMP_WORDS[i]}
        elif [[ ${COMP_WORDS[i]} != -?* || ${COMP_WORDS[i]} == -- ]]; then
          compopt -o default 2>/dev/null # The program's own arguments.
          COMPREPLY=()
          return
        fi
        ;;
    esac
  done
  [[ $word != = ]] || word=''

  case $option in
    --set | --section | --rule) values=$("$1" --config-file off --csv "--list-${option#--}s" | sed 1d | cut -d'"' -f2) ;;
    --chips) values=$("$1" --config-file off --csv --list-chips 2>/dev/null | sed 1d | tr -d '"') ;;
    '') [[ $word == -* ]] && values=$(_prof_options) || values=PROGRAM ;;
    *) values=$(_prof_values "$option") ;;
  esac
  case $values in
    FILE) mapfile -t COMPREPLY < <(compgen -f -- "$word") ;;
    PROGRAM) mapfile -t COMPREPLY < <(compgen -c -- "$word") ;;
    *) mapfile -t COMPREPLY < <(compgen -W "$values" -- "$word") ;;
  esac
  [[ $values != FILE && $values != PROGRAM ]] || compopt -o filenames 2>/dev/null
  return 0
}

complete -F _prof prof
