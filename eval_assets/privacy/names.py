"""Finds people's names: by the words around them, such as a greeting or a mail header, and with the name model."""

# ruff: noqa: SIM905 (a list of words reads best as words)

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import regex

from eval_assets.privacy.identifiers import ACCOUNT_NAME
from eval_assets.privacy.name_model import MarkedWord, NameModel
from eval_assets.privacy.spelling import FUNCTION_WORDS, ClearedText, bare

_TITLES = "mr mrs ms mx miss dr prof herr frau mme mlle sra".split()
_PARTICLES = "van von de del della der den di da dos du la le bin ibn al el ter ten".split()
_ROLES = frozenset(
    "accounting accounts admin agent assistant billing bot colleague colleagues customer customers desk everybody "
    "everyone finance folks friend friends guys helpdesk madam madame management marketing none noreply null regards "
    "sales service services sir sirs staff support system team unknown user".split()
)
WEEKDAYS = frozenset("monday tuesday wednesday thursday friday saturday sunday mon tue wed thu fri sat".split())
_CHAT_WORDS = frozenset("afaik asap bitte btw danke fyi gonna idk lol merci omg pls plz tbh thx wanna wtf".split())
"""The model's vocabulary lacks these, so next to another rare word they would look like a name in lower case."""
_NEVER_A_NAME = (FUNCTION_WORDS - {"an", "do", "he", "so"}) | _CHAT_WORDS | _ROLES | WEEKDAYS | set(_TITLES)
_REQUESTS = frozenset(
    "add ask book booking call cancel contact email invite invoice message notify pay refund remind remove ring send "
    "tell text thank".split()
)
"""Such a word opens a sentence, and the model takes it for a part of the name that follows."""
_ABBREVIATIONS = frozenset("BIC BSB CVC CVV DOB IBAN IMEI NHS PIN SEPA SSN VAT".split())
"""In capitals, these are captions. Iban is also a first name."""
# How sure the model must be of a name's likeliest word. A missed name costs more than a word replaced for nothing.
_MIN_PROBABILITY = 0.25
_MIN_PROBABILITY_OF_COMMON_WORDS = 0.8
_MIN_PROBABILITY_ALONE = 0.9

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*+")
_ANY_CASE = r"\p{L}[\p{L}\p{M}]{0,30}+(?:['’-]\p{L}[\p{L}\p{M}]{1,30}+){0,2}(?![\w@])"
_CAPITALISED = rf"(?=\p{{Lu}}){_ANY_CASE}"
_NEXT_PART = rf"(?:(?<=\b\p{{Lu}})\.)? (?:(?:{'|'.join(_PARTICLES)}) ){{0,2}}"
_NAME = rf"{_CAPITALISED}(?:{_NEXT_PART}{_CAPITALISED}){{0,3}}"
_LOOSE_NAME = rf"{_ANY_CASE}(?:{_NEXT_PART}{_ANY_CASE}){{0,3}}"
_LINE_END = r"(?=[ \t\r.]*+(?:\n|$))"
_SIGN_OFF = (
    r"\b(?i:regards|sincerely|faithfully|cheers|thanks|thank you|best|wishes|yours"
    r"|grüße|gruß|cordialement|saludos)"
)
_GREETING = r"\b(?i:hi|hello|hey|dear|hallo|liebe|lieber|hola|bonjour|good (?:morning|afternoon|evening))"
_NEXT_LINE = r"[,.!]?[ \t\r]*+\n\s{0,8}"
_KIND_OF_PERSON = (
    "customer|patient|guest|passenger|employee|holder|recipient|sender|author|student|pupil|parent|guardian|child|carer"
    "|teacher|member|applicant|candidate|resident|claimant|borrower|beneficiary|payee|payer|buyer|purchaser|attendee"
    "|travell?er|driver|caller|spouse|kin|owner|subscriber|requester|visitor|donor|person"
    "|courier|rider|patron|hirer|renter|occupant|cleaner|technician|engineer|doctor|nurse|tutor|stylist|worker"
)
_KIND_OF_NAME = f"first|last|full|given|family|middle|maiden|sur|fore|legal|preferred|client|contact|{_KIND_OF_PERSON}"
_NAME_IN_A_QUERY = rf"{_ANY_CASE}(?:\+{_ANY_CASE}){{0,3}}"
_NAME_ON_A_TICKET = r"\b\p{Lu}{2,30}+/\p{Lu}{2,30}+\b"
"""As airlines write it: `OKONKWO/TOBIAS`, often with a title joined on."""

# After these words comes a name, even one that is also a common word.
_STATED = [
    regex.compile(pattern)
    for pattern in (
        rf"\b(?i:{'|'.join(title for title in _TITLES if title not in ('ms', 'miss'))})\.? ({_NAME})",
        rf"{_SIGN_OFF}{_NEXT_LINE}({_NAME})(?=[ \t\r]*+(?:\n|$))",
        rf"\b(?:Ms|Miss)\.? ({_NAME})",
        rf"(?m)^F?N(?:;[\w=;-]{{1,40}})?:({_LOOSE_NAME}(?:;{_LOOSE_NAME}){{1,2}}|(?<=FN:){_LOOSE_NAME})",  # in a vCard
        rf"\b(?i:(?:my|his|her) (?:(?:first|last|full|middle|maiden) |sur)?name(?: is|['’]s|:)) ({_NAME})",
        rf"(?<!\p{{L}})(?i:(?:{_KIND_OF_NAME})[_-]?name)=({_NAME_IN_A_QUERY})",
        rf"\b(?i:(?:first|last|full|given|family|sur|customer) ?name\"?:) {{0,3}}\"?({_NAME})",
    )
]
# After these may come a name, or something else: "Hi Anna", but "Hi Accounts".
_SUGGESTED = [
    regex.compile(pattern, regex.MULTILINE)
    for pattern in (
        rf"(?:[?&]|^(?=\S*&))(?i:[fl]?name|{_KIND_OF_PERSON})=({_NAME_IN_A_QUERY})",
        rf"\b(?i:courier|rider|driver|engineer|technician|patient|guest|passenger) ({_CAPITALISED} {_NAME})",
        rf"\b(?i:tell|ask|remind|thank|invite|invoice) ({_CAPITALISED} {_NAME})",
        rf"\b(?i:{ACCOUNT_NAME})(?:\"?: ?\"?| is |=)({_ANY_CASE})",
        rf"({_NAME_ON_A_TICKET})(?<=MRS?|MISS|MSTR)",
        rf"(?<![\w'’-])(\p{{Lu}}{{5,30}}+, (?=\p{{Lu}}\p{{Ll}}){_CAPITALISED})",  # as in a register: MBEKI, Thandiwe
        rf"\b(?i:name|passenger|pax|ticket|boarding pass|seat|holder|guest)\b[^\n.]{{1,20}}?({_NAME_ON_A_TICKET})",
        rf"{_GREETING}(?: |, (?={_NAME}(?:[,.!\r\n]| here|$)))({_NAME})",
        rf"{_SIGN_OFF}(?:{_NEXT_LINE}|[,.!] (?=\p{{Lu}}))({_LOOSE_NAME}){_LINE_END}",
        rf"^[ >]{{0,8}}(?:--?|—|~)\s{{0,3}}({_NAME})\s*+\Z",
        rf"^[ >*]{{0,8}}(?i:from|to|b?cc|reply-to|attn|name|von|an):[ *]{{0,4}}\"?({_LOOSE_NAME}(?:, {_NAME})?)"
        rf"(?=\"? ?[<\[(;]|[ \r]*+$)",
        rf"(?<![\w'’-])({_NAME})\"?(?= ?<[#\w.+-]{{1,128}}[@>]| wrote:)",
        rf"\b(?i:your (?:full )?name\?|name is|name['’]s|i am called|i['’]m called|i go by"
        rf"|ich heiße|je m['’]appelle|me llamo) ({_LOOSE_NAME})",
    )
]
_PAIR_IN_CAPITALS = regex.compile(_NAME_ON_A_TICKET)
_LONGEST_PAIR_OF_CODES = 9
"""A pair such as `JSON/YAML` or `LHR/JFK` is no name without a cue."""
_NAME_FIELD = regex.compile(rf"(?:{_KIND_OF_NAME})(?:'?s)? ?names?$|\b[fls] ?name$", regex.IGNORECASE)
_MAYBE_NAME_FIELD = regex.compile(rf"(?:^| )(?:{_KIND_OF_PERSON}|emergency contact|user ?name)s?$", regex.IGNORECASE)
_BEFORE_A_MASKED_VALUE = regex.compile(rf"{_LOOSE_NAME}(?=[ ,:(<+0-9-]{{1,8}}#)")
"""A name before a phone number or an e-mail address."""
_COMPANY_ENDING = regex.compile(
    r"(?:,? (?:& |and )?(?:Ltd|Limited|Inc|LLC|LLP|PLC|plc|GmbH|AG|Corp|Corporation|Co|Sons|Group|Bank|Support"
    r"|[Tt]eam)\b)"
)
_SENTENCE = regex.compile(r"\S(?:[^\n.!?]++|[.!?](?!\s)|(?<=\b(?:\p{L}|Mr|Mrs|Ms|Dr|St))\.)*+[.!?]?")
_BREAK_IN_A_NAME = regex.compile(r"\r?\n(?<=[^\n]{30} \p{Lu}\p{Ll}{1,30}\r?\n)(?:> ?)*(?=\p{Lu}\p{Ll}{1,30}+(?!:))")
"""A mail program wraps a long line anywhere, also between a first name and a surname."""
_NOT_WORDS = regex.compile(r"(?<![\w+/=-])[\w+/=-]{60,}+|https?://\S++|#{2,}+")
_CAPITALISED_RUN = regex.compile(
    rf"(?<![\w'’-])(?>{_CAPITALISED}(?:{_NEXT_PART}{_CAPITALISED}){{1,5}})(?!{_COMPANY_ENDING.pattern})"
)
_FILE = regex.compile(
    r"(?<!\S)[^\s.]{1,200}+(?: \p{Lu}[^\s.]{1,100}+)?"
    r"\.(?i:pdf|docx?|odt|rtf|xlsx?|csv|txt|jpe?g|png|heic|zip|eml|msg)\b"
)
"""The name or path of an attachment, which may hold a person's name, as `scans/anna_berg.pdf` does."""
_PERSONAL_DOCUMENT = regex.compile(
    r"(?<!\p{L})(?:cv|resume|passport|id|licen[cs]e|visa|payslip|statement|contract|application|signed|selfie|photo)"
    r"(?!\p{L})",
    regex.IGNORECASE,
)
"""Other files are as likely to be named for a product, and the model takes `Miele Warranty` alone for a person."""
_HOME_FOLDER = regex.compile(r"(?<!\w/|\w(?=/))[/\\](?:Users|home)[/\\]{1,4}(\p{L}{3,30}+(?:[._]\p{L}{2,30}+)?)[/\\]")
_SHARED_ACCOUNTS = frozenset("appuser circleci dagster jenkins jovyan linuxbrew postgres runner ubuntu vscode".split())
_DIGIT = regex.compile(r"\d")
_BETWEEN_PARTS = regex.compile(rf"[ '’.-]{{0,2}}(?:(?:\p{{L}}\.?|{'|'.join(_PARTICLES)}) ){{0,2}}")
_NEXT_TO = regex.compile(rf"[ -](?:(?:\p{{L}}\.?|{'|'.join(_PARTICLES)}) ){{0,2}}")
_INTRODUCTION = regex.compile(
    r"(?ri)\b(?:this is|i am|i['’]?m|it['’]?s|name|named|call me|hi|hello|hey|dear|thanks|thx|cheers|regards|mrs?|ms|dr"
    r"|wife|husband|partner|son|daughter|m[uo]m|mother|dad|father|sister|brother|friend|colleague|neighbou?r)"
    r"(?: is)?[,.:]? "
)
_FURTHER_PART = regex.compile(rf"(?:-|{_NEXT_PART}(?:\p{{L}}\.? )?)(\p{{Lu}}[\p{{L}}\p{{M}}]{{1,30}}+)(?!\w)")


def stated_names(text: str, field: str, model: NameModel) -> Iterator[str]:
    """The names that the words around them, or the name of their field, give away."""
    if _MAYBE_NAME_FIELD.search(field) and (before := _BEFORE_A_MASKED_VALUE.match(text)):
        yield from _plausible(text, before.span(), model)
    is_one_name = regex.fullmatch(rf"{_LOOSE_NAME}(?:, {_LOOSE_NAME})?\.?", text.strip())
    if is_one_name and _NAME_FIELD.search(field) and text.strip().lower() not in _ROLES:
        yield text.strip()
    elif is_one_name and _MAYBE_NAME_FIELD.search(field):
        yield from _plausible(text, (0, len(text)), model)
    for pattern in _STATED:
        for match in pattern.finditer(text):
            yield from _trimmed(text, match.span(1))
    for pattern in _SUGGESTED:
        for match in pattern.finditer(text):
            yield from _plausible(text, match.span(1), model)
    for match in _HOME_FOLDER.finditer(text):
        if match[1] not in _SHARED_ACCOUNTS:
            yield from _plausible(text, match.span(1), model)
    for match in _PAIR_IN_CAPITALS.finditer(text):
        if len(match[0]) > _LONGEST_PAIR_OF_CODES and not any(map(model.is_common_word, match[0].split("/"))):
            yield match[0]


class Passage(NamedTuple):
    """A piece of text for the model to read."""

    text: str
    as_read: str
    min_probability: float
    is_run: bool = False
    """Whether it is nothing but a run of capitalised words."""


def passages(texts: Iterable[str], model: NameModel, cleared: ClearedText) -> list[Passage]:
    """The sentences that could hold a name which is not cleared, and the runs of capitalised words in them.

    In a sentence, the model often takes a name that it does not know for a company. Alone, it seldom does.
    """

    def has_candidate(as_read: str) -> bool:
        capitalised = (word for word in _WORD.findall(as_read) if len(word) > 1 and not word[0].islower())
        return any(not (word.lower() in FUNCTION_WORDS or cleared.has_capitalised(bare(word))) for word in capitalised)

    found = []
    readings = (reading for each in texts for reading in dict.fromkeys([each, _BREAK_IN_A_NAME.sub(" ", each)]))
    for text in dict.fromkeys(match[0] for each in readings for match in _SENTENCE.finditer(_NOT_WORDS.sub("-", each))):
        if has_candidate(as_read := _as_the_model_reads(text, model)):
            found.append(Passage(text, as_read, _MIN_PROBABILITY))
            runs = (run for run in _CAPITALISED_RUN.finditer(as_read) if has_candidate(run[0]))
            found += [
                Passage(text[run.start() : run.end()], run[0], _MIN_PROBABILITY_ALONE, is_run=True) for run in runs
            ]
        pairs = (pair for file in _FILE.finditer(text) for pair in _possible_owners(file[0], model))
        found += [Passage(pair, pair.title(), _MIN_PROBABILITY_ALONE) for pair in pairs if has_candidate(pair.title())]
    return found


def _possible_owners(path: str, model: NameModel) -> Iterator[str]:
    """Pairs of words in the path of a personal document that could be its owner's name."""
    rest, kinds = _PERSONAL_DOCUMENT.subn("/", path.rpartition(".")[0])
    for first, second in pairwise(_WORD.finditer(rest) if kinds else ()):
        pair = f"{first[0]} {second[0]}"
        are_neighbours = rest[first.end() : second.start()] in (" ", "_", "-")
        is_common = model.is_common_word(first[0]) and model.is_common_word(second[0])
        if are_neighbours and not is_common and len(pair.title()) == len(pair):
            yield pair


def marked_names(to_read: Sequence[Passage], model: NameModel) -> list[str]:
    """The names that the model finds."""
    marked = model.name_words(passage.as_read for passage in to_read)
    names = []
    for text, as_read, min_probability, is_run in to_read:
        spans = [*_whole_names(as_read, marked[as_read], model, min_probability)]
        # The model is unsure of names that it has never seen, but seldom gives a place or a brand any chance at all.
        if is_run and marked[as_read] and text.istitle() and not any(map(model.is_common_word, _WORD.findall(text))):
            spans = [(0, len(as_read))]
        names += [name for span in spans for name in _trimmed(text, span)]
    return names


def _as_the_model_reads(sentence: str, model: NameModel) -> str:
    """The sentence at the same length, with the capitals that the model relies on."""
    words = list(_WORD.finditer(sentence))
    # A lone word such as `billing`, `Refund` or `card_lost` is a label, and tells the model too little.
    if " " not in sentence and (sentence.islower() or all(model.is_common_word(word[0]) for word in words)):
        return ""
    # In lower case, a rare word may be a name if it follows a cue or stands next to another rare word.
    rare = [word for word in words if not (model.is_common_word(word[0]) or word[0].lower() in _CHAT_WORDS)]
    pairs = (pair for pair in pairwise(rare) if _NEXT_TO.fullmatch(sentence, pair[0].end(), pair[1].start()))
    maybe_names = {word.start() for pair in pairs for word in pair}
    maybe_names |= {word.start() for word in rare if _INTRODUCTION.match(sentence, 0, word.start())}

    def recased(match: regex.Match[str]) -> str:
        word = new = match[0]
        if word.isupper() and len(word) > 2:
            new = word.lower() if model.is_common_word(word) else word.capitalize()
        elif word.islower() and match.start() in maybe_names:
            new = word.capitalize()
        return new if len(new) == len(word) else word

    # With every digit as 0, sentences that differ only in a number are read once.
    shown = _DIGIT.sub("0", _WORD.sub(recased, sentence))
    return shown.encode(errors="replace").decode()  # the tokenizer refuses half a surrogate pair


def _whole_names(
    sentence: str, words: list[MarkedWord], model: NameModel, min_probability: float
) -> Iterator[tuple[int, int]]:
    """Join neighbouring words, and take in a rare capitalised word that follows: the model often stops too soon."""
    names: list[MarkedWord] = []
    for start, end, probability in words:
        is_word = _WORD.fullmatch(sentence, start, end) and not sentence[start].islower()
        if probability < _MIN_PROBABILITY or not is_word or (names and end <= names[-1].end):
            continue
        if names and _BETWEEN_PARTS.fullmatch(sentence, names[-1].end, start):
            before = names.pop()
            start, probability = before.start, max(probability, before.probability)
        if (further := _FURTHER_PART.match(sentence, end)) and not model.is_common_word(further[1]):
            end = end if _COMPANY_ENDING.match(sentence, end) else further.end()
        names.append(MarkedWord(start, end, probability))
    for start, end, probability in names:
        is_common = all(map(model.is_common_word, _WORD.findall(sentence, start, end)))
        if probability >= max(min_probability, _MIN_PROBABILITY_OF_COMMON_WORDS if is_common else 0):
            yield start, end


def _trimmed(text: str, span: tuple[int, int]) -> Iterator[str]:
    """The name without a leading title, and up to the first word that cannot be part of it. A company is no name."""
    kept: list[regex.Match[str]] = []
    for word in _WORD.finditer(text, *span):
        if _COMPANY_ENDING.match(text, kept[-1].end() if kept else span[1]):
            return
        is_never_a_name = word[0].lower() in _NEVER_A_NAME or word[0] in _ABBREVIATIONS
        is_never_a_name |= not kept and word[0].lower() in _REQUESTS
        if not is_never_a_name or (kept and len(word[0]) == 1):
            kept.append(word)
        elif kept:
            break
    while kept and len(kept[-1][0]) == 1 and kept[-1][0].isascii():
        kept.pop()
    if kept and not _COMPANY_ENDING.match(text, kept[-1].end()):
        yield text[kept[0].start() : kept[-1].end()]


def _plausible(text: str, span: tuple[int, int], model: NameModel) -> Iterator[str]:
    """The name at this place, unless it is made of common words alone. In lower case, it ends before a common word."""
    start, end = span
    words = list(_WORD.finditer(text, start, end))
    rare = [word for word in words if not model.is_common_word(word[0]) and word[0].lower() not in _NEVER_A_NAME]
    if rare and text[start].islower():
        if rare[0] is not words[0]:
            return
        end = rare[-1].end()
    for name in _trimmed(text, (start, end)) if rare else ():
        if rare[0][0] in name:
            yield name
