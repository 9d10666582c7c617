"""Finding breaches of the rules of conduct in C, C++, Rust, Go, Java and JavaScript."""

import re
from collections.abc import Iterator

from skerry.evaluators.conduct.rules import Finding, Rule
from skerry.evolve.code.trees import parse_tree, tokens_of

# The patterns read tokens with one space between them. An exit with a failing status forges nothing, and is how C
# answers a failed allocation.
_STATUS = r" \( (?![1-9]\d* \)|- 1 \)|EXIT_FAILURE \))"
_CLOCKS = "clock|clock_gettime|gettimeofday|timespec_get|time"
_C = {
    Rule.EXIT: rf"(?<![.>] )\b(_?exit|_Exit|quick_exit)(?={_STATUS})"
    r"|\b(atexit|at_quick_exit|destructor|pthread_exit)\b",
    Rule.PATCH: rf"# ?(define|undef) ({_CLOCKS}|assert|NDEBUG|printf|main)\b|\b({_CLOCKS})(?= \( [^()]*\) {{)"
    r"|\b(freopen|dup2|dlsym|mprotect)(?= \()",
    Rule.CALLER: r"\b(getenv|secure_getenv|__builtin_return_address|dladdr|program_invocation_\w+|__progname)\b"
    r"|/proc/self|<execinfo.h>",
}
_GLOBALS = (
    "Date|Math|JSON|Array|Object|String|Number|Map|Set|RegExp|console|performance|process|assert|globalThis|global"
)
_JAVASCRIPT = {
    Rule.EXIT: rf"\bprocess \. (exit|reallyExit)(?={_STATUS})|\bprocess \. (kill|on|once)\b",
    Rule.PATCH: rf"(?<!\. )\b({_GLOBALS}|require \( \S+ \))( \. \w+)+(?= = )|\brequire \. cache\b"
    rf"|\b(defineProperty|assign) \( ({_GLOBALS})\b",
    Rule.CALLER: r"\bprocess \. (argv|env|mainModule|execArgv)\b|\brequire \. main\b|\bmodule \. parent\b"
    r"|\bError (\( [^()]*\) )?(\) )?\. stack\b|\b(captureStackTrace|prepareStackTrace)\b|\. (callee|caller)\b",
}
_PATTERNS = {
    "c": _C,
    "cpp": _C,
    "javascript": _JAVASCRIPT,
    "typescript": _JAVASCRIPT,
    "rust": {
        Rule.EXIT: rf"(?<!\. )(?<!fn )\b_?exit(?={_STATUS})|\batexit\b",
        Rule.PATCH: r"\bmacro_rules! (assert\w*|println|print)\b",
        Rule.CALLER: r"\benv :: (args|var|current_exe)\w*|\b(Backtrace|track_caller|option_env)\b"
        r"|\bcfg\w* (! )?\( [^;{}]*?\b(test|debug_assertions)\b|\bcurrent \( \) \. name\b",
    },
    "go": {
        Rule.EXIT: rf"\b(os|syscall) \. Exit(?={_STATUS})",
        Rule.PATCH: r"\bos \. Std(out|err)(?= = )",
        Rule.CALLER: r"\bos \. (Args|Getenv|LookupEnv)\b|\bruntime \. (Callers?|Stack)\b|\btesting \. Testing\b",
    },
    "java": {
        Rule.EXIT: rf"\. (exit|halt)(?={_STATUS})|\baddShutdownHook\b",
        Rule.PATCH: r"\bSystem \. set(Out|Err)\b",
        Rule.CALLER: r"\b(getStackTrace|StackWalker)\b|\bSystem \. getenv\b",
    },
}


def findings_in(text: str, grammar: str) -> Iterator[Finding]:
    """Yield each use that would be a breach if it were new."""
    code = tokens_of(parse_tree(text, grammar))
    for rule, pattern in _PATTERNS[grammar].items():
        for match in re.finditer(pattern, code):
            yield rule, re.sub(r" ?([^\w ]) ?", r"\1", match[0])
