"""Print the completion script for a shell."""

from argparse import ArgumentParser, Namespace

EXAMPLES = """
  eval "$(tracedive completion bash)"      in ~/.bashrc
  eval "$(tracedive completion zsh)"       in ~/.zshrc, after compinit
  tracedive completion fish > ~/.config/fish/completions/tracedive.fish"""

_BASH = """_tracedive() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} command=${{COMP_WORDS[1]}} words=
  [ "$COMP_CWORD" = 1 ] && command=
  case $command:${{COMP_WORDS[COMP_CWORD-1]}}:$word in
{cases}
  esac
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}}
complete -o default -F _tracedive tracedive"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))


def run(options: Namespace) -> None:
    from ...parsers.registry import FORMATS
    from ..main import COMMANDS, make_parser

    # For each command, and "*" for the explorer: the values of each option. The key "" has those of positionals.
    words = {
        command or "*": {
            flag: " ".join(FORMATS if flag == "--format" else map(str, action.choices or ()))
            for action in make_parser(command)._actions
            for flag in action.option_strings or [""]
        }
        for command in (*COMMANDS, None)
    }
    if options.shell == "fish":
        print(f"complete -c tracedive -n __fish_use_subcommand -a '{' '.join(COMMANDS)}'")
        for command, flags in words.items():
            test = "__fish_use_subcommand" if command == "*" else f"'__fish_seen_subcommand_from {command}'"
            for flag, values in flags.items():
                name = f" -{'l' if flag[:2] == '--' else 's'} {flag.lstrip('-')}" if flag else ""
                print(f"complete -c tracedive -n {test}{name}" + (f" -xa '{values}'" if values else ""))
        return
    cases = []
    for command, flags in words.items():
        cases += [(f"{command}:{flag or command}:*", values) for flag, values in flags.items() if values]
        cases.append((f"{command}:*:-*", " ".join(filter(None, flags))))
    cases.append((":*", " ".join(COMMANDS)))
    script = _BASH.format(cases="\n".join(f"    {pattern}) words='{values}' ;;" for pattern, values in cases))
    if options.shell == "zsh":
        print("autoload -U +X bashcompinit && bashcompinit")
    print(script)
