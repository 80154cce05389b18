"""The wording that marks a sentence as one that will matter later, and the words that say nothing much."""

import re
from functools import lru_cache
from itertools import product

from .text import CJK, STOP_WORDS, Sentence, topic_words, word_set, words

CONFESSION, CHANGE, FIGURE = "confession", "change", "figure"

# For each kind: its weight, and its phrases in English and in Chinese, Japanese and Korean. "a|b c" stands
# for "a c" and "b c". In the second list, "_" is a few characters of the same clause and "#" is a number.
# The weights were tuned on the stories in benchmarks/stories.
_KIN = (
    "sister|brother|mother|father|mom|mum|dad|ma|pa|parents|daughter|son|wife|husband|fiance|fiancee|fiancé|"
    "fiancée|aunt|uncle|cousin|niece|nephew|grandmother|grandfather|grandma|grandpa|gran|nan|granny|twin|ex|"
    "girlfriend|boyfriend|mentor|girl|boy|kid|partner|"
    "sister's|brother's|mother's|father's|mom's|mum's|dad's|grandmother's|"
    "grandfather's|grandma's|gran's|wife's|husband's|dog|cat|horse"
)
_COUNT = "two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|fifteen|twenty"
_NUMERALS = "0-9一二两三四五六七八九十百千万"
_CANNOT = "can't|cannot|couldn't"
_CUES = {
    CONFESSION: (
        3.2,
        """i|i've|he|she|we lied, been|was lying to|about|when, was|is|it's|that's a lie, all a lie,
        wasn't|isn't|not true, truth is, the whole|real truth, tell|owe you the truth, confess, confession,
        made it|that|him|her|them|this up, made all that|this|of, made it|that all up, made the whole,
        i made up, i invented, wasn't ever, not who i, truthfully, own up, i fibbed,
        didn't really|actually, i only said, what|when i said i|it|she|he, i know i said|told,
        there isn't|is any|no such,
        there isn't one, real|true name, wasn't|been honest|straight, i was wrong, it was me,
        i was|am the one, i'm the one who, when|what i told you, when i said, i let you think|believe,
        there never was, never existed, i'm not really|actually, isn't|wasn't really|actually my|a,
        been pretending, i pretended|faked|forged|stole, come clean""",
        """骗了 你|您|大家, 骗 你的|您的, 我 骗|瞒, 撒 谎|了谎|了个谎, 说 谎|了谎, 是 假的|编的|我编的,
        瞎编, 坦白, 假装_其实, 没敢 讲|说|告诉, 说实话, 实话 是|告诉|跟你说, 真相, 真名, 本名, 一直瞒,
        瞒着你, 老实 说|交代, 压根 没|不是, 其实 是我|不是|我不|我没|没有|根本, 根本 没有|不是,
        嘘 だった|をついた, 本当は, 実は, 거짓말, 사실은""",
    ),
    CHANGE: (
        2.4,
        f"""not|isn't my|your {_KIN}, no longer, anymore,
        any more, from now|here on, from today|tonight|tomorrow,
        so much for,
        we|i|i've|we've|they|they've|she|he|she's|he's|has|been
        moved|changed|switched|quit|sold|swapped|renamed,
        changed to|the|my, change of plan|plans, postponed, rescheduled, brought|moved forward|up,
        pushed back|to, cancelled, canceled, called|it's off, gave|given up, is|are|it's now, instead,
        not going to|ahead after, gone bankrupt|bust, been put back|off, fell|fallen through, transferred,
        reassigned, relocated, replaced, isn't|not there|happening now, as of, these days,
        i've|we've|he's|she's stopped|left|resigned|gone, new one|one's, old one, scratch|forget that|what,
        new address|code|job|password|name|date|plan|place|number, turns out, broke|broken up, after all""",
        """不再, 再也不, 改 成|到|为|在|了|期|名|主意, 密码换, 地方换, 搬 到|去|家|走, 调 到|去, 转 学|去,
        挪 到, 推迟, 提前 到|了, 延期, 取消, 辞 职|了|掉, 戒 了|掉, 卖 了|掉,
        从 今以后|今天起|现在起|今往后, 分手, 作废, 引っ越, 辞めた, 이사했""",
    ),
    "health": (
        3.0,
        f"""allergic, allergy, allergies, intolerant, asthma, asthmatic, diabetic, diabetes, epilepsy,
        migraines, inhaler, insulin, epipen, coeliac, celiac, vegetarian, vegan, pregnant, colourblind,
        colorblind, colour|color blind, deaf, blind in, left handed, my throat|lungs|airway|windpipe,
        swell|swells|puff up|shut, hives, a rash, make|makes me sick|ill|sneeze|wheeze|itch,
        {_CANNOT} eat|drink|swim|read|drive|ride|digest, i|i've don't|never eat|drink|touch,
        never learned|learnt, bad knee|leg|heart|back|shoulder|ear|hip|lungs, seasick, carsick, sober,
        diagnosed, my pills|medicine|medication|scar, this scar, sleepwalk, nearly|almost died|killed,
        bring|brings me out, come|break out in, set|sets off my, can't breathe,
        left|right|good|bad ear|eye, my left|right|bad wrist|arm|leg|knee|ankle|shoulder|hip|foot,
        splint|splints, stitches, sprained, fractured, concussion, crutches,
        doctor|doctor's|medic|healer says|said|orders, broke|broken|cracked|tore my,
        no lifting|running|stairs|weight, tablets, injection, blood sugar|pressure, i faint,
        sense of smell|taste, prosthetic, hearing aid, seizures, touched|had a drop|drink, off the drink,
        teetotal, eat|eaten|touched meat|pork|fish, gluten, lactose, penicillin, shellfish,
        taught me to|how, don't know how to, can't tell red|green|colours|colors|faces,
        can't|don't do dairy|milk|nuts|eggs|wheat""",
        """过敏, 哮喘, 糖尿病, 心脏病, 胃病, 色盲, 夜盲, 左撇子, 吃素, 怀孕, 忌口, 吃不 了|得,
        不能 吃|喝|碰|沾, 碰不得, 喝不 了|得, 从不 吃|喝, 不吃, 不会 游泳|水|骑|开车, 不识字, 旱鸭子,
        晕 船|车|血, 旧伤, 老毛病, 起 疹|红疹, 喘不上, 耳朵 不好|听不, 聋, 道疤, 滴酒,
        一 碰|吃|喝|沾|闻 _就, 急诊, 住院, 休克, 手术, 分不清, 低血糖, 高血压, 骨折, 崴了, 扭伤, 缝了#针,
        医生|大夫 说|不让|叮嘱, 吃药, 戒酒, 不沾, 犯病, 发作, 左|右 耳|眼, アレルギー, 泳げな, 알레르기""",
    ),
    "fear": (
        2.5,
        """afraid|scared|frightened of, terrified, terrify|terrifies|scare|scares|frighten|frightens me,
        phobia, fear of, claustrophobic, heights, nightmares, i panic|freeze|dread, fears,
        go|goes|fall to pieces, panics, bolts, spooks, petrified, can't face, can't sleep without|unless,
        can't be in|near|around, small|tight|enclosed spaces, thing about, cold sweat, i shake|seize,
        only thing that helps|works|calms""",
        """我 怕|最怕|很怕|就怕|特别怕|害怕, 从小 怕|就怕, 怕 黑|高|水|狗|蛇|打雷|雷|火, 恐高, 噩梦, 腿软,
        吓得_不敢, 不敢 看|坐|上|走|碰|一个人, 一 听|看|见 _就 抖|慌|哭, が怖, 무서워""",
    ),
    "promise": (
        2.6,
        """i|we promise|swear|vow|promised|swore|vowed|agreed, promise me|you, promised, swore, sworn,
        my word, an oath, it's a deal, owe|owes|owed, debt, pay you|it back, i'll|will never, a pact,
        shake on, in return|exchange, you shall, as partner|partners, fifty fifty, per cent, percent,
        hold me|you to, cross my heart, on my life|honour|honor, i'll teach|take|bring|get you,
        i'll be there, no matter what, borrowed, loan, lent, as long as i, i bet you, if i|you win|lose,
        loser, a bet|wager, behind on""",
        """答应, 发誓, 我保证, 承诺, 约定, 约好, 说|讲 好了|好_前|好_还, 说定, 一言为定, 拉钩, 拉勾,
        欠 了|着|你|他|她|我|的, 还 清|钱|债, 借 给|了, 跟_拿了#, 打赌, 打个赌, 赌#, 输了_就, 只要我, 合伙,
        分你, #成归, 等_我 就|带你|陪你, 約束, 誓, 약속, 맹세""",
    ),
    "gift": (
        2.6,
        """gave|left me|you, gift, a present, it's|is|they're|that's yours, yours now|to, pawned,
        only thing i|of, all that's left,
        was|were my mother's|father's|grandmother's|grandfather's|mum's|mom's|dad's|gran's,
        hang|hold on to it|this, this is for you, it's for you, keep it|this, take this, you to have|keep,
        made|bought|got it|this|you for|a|this, belonged to, heirloom, keepsake,
        into|in your|my|his|her palm, into your hand|hands, around your neck|wrist, inherited,
        all i have|own""",
        """送 给|你|我, 给你的, 留给, 传给, 交给你, 礼物, 遗物, 信物, 传家, 收 着|下|好, 归你, 留下的,
        塞 进你|到你|给, 形見, 贈, 선물""",
    ),
    "name": (
        2.6,
        """my|her|his|its name, name's, name is, call|calls|called me|him|her, named,
        is|it's|he's|she's called, call|calls it, goes|go by, nickname, pen|stage name, we call, known as,
        christened""",
        """我叫, 叫我_ 吧|就, 名叫, 名字 叫|是, 他|她|它|就 叫, 管 他|她|它|我 叫, 叫 它|做|作, 取名, 起名,
        小名, 笔名, 艺名, 我_ 外号|绰号, 名前, 이름""",
    ),
    "secret": (
        2.7,
        """secret, don't|never tell anyone|him|her, never told, tell no|nobody, nobody|one knows,
        one|nobody else knows, between us, hidden, hid, buried|burying|stashed, password, passcode,
        passphrase, code, combination, our|the signal, spare key|one|is, still thinks i,
        loose brick|board|floorboard|stone|tile, false bottom, knock twice|three, don't spread|advertise,
        doesn't|don't know about|that, only one|person who knows, keep it|that|this quiet, to yourself,
        not a word, if|when i|you ever say, if i say|text|tap|whistle, hear me say, safe word,
        three knocks|taps, key|keys lives|is|are|stays|goes, key's, i keep it|the|a|my, taped, sewn into,
        is|it's kept""",
        """秘密, 保密, 别 告诉|跟人说|说出去, 不要告诉, 没 告诉过|跟人说|跟别人|人知道, 藏 在|着|了,
        埋 在|着|了, 密码, 暗号, 口令, 暗格, 备用, 只有 你|我 _知道, 都|还 不知道 ，|。, 还以为我,
        塞|压|夹|缝|贴 在_里|在_下|在_后面, 钥匙 在|放|就在, 隠し, 비밀""",
    ),
    "kin": (
        1.6,
        f"""my|our {_KIN}, my little|big|older|younger|elder|baby|late|twin|only|kid {_KIN},
        my best|oldest friend, i have|had a|an {_KIN}, only child, engaged, married, divorced, widow,
        orphan, adopted""",
        """我|我的|我有个 妈|爸|娘|爹|母亲|父亲|姐|妹|哥|弟|奶奶|爷爷,
        我|我的 外婆|外公|姥姥|姥爷|女儿|儿子|妻|丈夫|师父|舅|姑|叔|姨,
        未婚, 订婚, 结婚, 离婚, 成亲, 双胞胎, 孤儿, 前 夫|妻|男友|女友, 私の 母|父|姉|妹|兄|弟""",
    ),
    "loss": (
        1.8,
        """died, killed, murdered, drowned, passed away, funeral, grave, is|are|he's|she's dead,
        i|we lost my|our|him|her, never came back|home, disappeared, went missing, burned|burnt down,
        betrayed, arrested, prison, exiled, was|got fired|expelled|sacked, laid off, made redundant,
        lost my job, hasn't|haven't spoken|talked|written, don't|doesn't speak to me|him|her, walked out,
        fell out, left us, disowned, was dying, my fault that""",
        """去世, 过世, 病逝, 死 在|于|的, 淹死, 害死, 杀了, 忌日, 坟, 被 裁|开除|辞退, 老伴, 临终, 最后那,
        失踪, 走的那, 没 回来|再回, 背叛, 坐牢, 亡くな, 죽었""",
    ),
    "taste": (
        1.8,
        f"""favourite, favorite, i love|hate|adore|loathe|detest|despise|prefer|dislike|collect,
        {_CANNOT} stand|bear|abide, always loved|hated|liked, never liked, loves, hates, weakness for,
        i take my|mine|it, soft spot, in love with""",
        """最 喜欢|爱|讨厌|恨|烦, 我 喜欢|很喜欢|讨厌|不喜欢|爱, 爱 吃|喝, 受不了, 只喝, 大好き, が好き,
        嫌い, 좋아해, 싫어""",
    ),
    "past": (
        1.3,
        """grew up, used to, years|winters|summers ago, when|since i was, as a child|kid|girl|boy,
        i was a|an, i work|worked|trained|studied|served|live|lived, i'm|come|am from, born and raised,
        years old, my hometown, ever since""",
        """出生, 长大, 小时候, 从小, 年前, 岁 那年|的时候, 当过, 做过, 学过,
        我 以前|曾经|原来|住在|来自|当年, 老家, 家乡, 出身, 住んで, 고향""",
    ),
    "goal": (
        1.9,
        """my dream|goal|plan, dream|dreamed|dreamt of, always wanted, i wanted to be,
        one|some day i|i'll|i'm|we'll, someday, saving up|for, i'm looking|searching for, came here to,
        applied, i mean|intend|plan to""",
        """梦想, 心愿, 愿望, 总有一天, 一直想, 攒 钱|够, 想开 一|个, 我要考, 将来, 夢は, 꿈은""",
    ),
    "date": (
        1.9,
        """birthday, i was born, anniversary, deadline, is|it's due, wedding, exam, audition, interview,
        appointment,
        monday|tuesday|wednesday|thursday|friday|saturday|sunday|mondays|tuesdays|wednesdays|thursdays|fridays,
        saturdays|sundays, january|february|april|june|july|august|september|october|november|december,
        of march|may, full|new moon, solstice, equinox, midsummer, midwinter""",
        """生日, 生辰, 我生在, #月#, 纪念日, 期限, 截止, 婚礼, 考试, 面试,
        周|星期|礼拜 一|二|三|四|五|六|日|天, 月 初|底|十|二十, 下个月, 腊月, 正月, 冬至, 中秋, 清明, 端午,
        除夕, 元宵, 誕生日, 생일""",
    ),
    "trait": (
        1.4,
        f"""i {_CANNOT}|never|always, i've never|not|always, i haven't, nobody|one ever, set foot,
        i was never, i get|go, makes|make me, i've had|got no|nothing, since the|a|my|i,
        for|in {_COUNT} years|weeks|months, my whole life, in my life""",
        """我 从来|从没|从不|不会|不能|不敢|没法|这辈子|天生|打小|一直|每, 打小, 自从, 从那 以后|之后|天起,
        都没_过, 再也没, 记一下, 永远不, 打那, 落下, 毛病""",
    ),
    "rule": (
        1.1,
        """never, always, every morning|night|day|year|week|evening|spring|winter, rule, whatever you do,
        must not, mustn't, forbidden, don't ever, if i|you|i'm ever, if ever, if anything happens,
        remember that|this""",
        """从来, 从不, 永远, 每 天|年|晚|次|逢|周|个月, 规矩, 千万, 绝 不|对不, 不许, 不准, 记住, 万一,
        一定""",
    ),
}
# Sayings that hold a cue's words, and not its meaning.
_IDIOMS = re.compile(
    r"(?i:\b(?:keep it (?:up|down|together|coming|simple)|never (?:mind|forget)|the key (?:is|to) to|"
    r"turn(?:s|ed) out (?:\w+ly|great|well|fine|good|an?)|i love (?:it|that|this|how|the|all|your)|"
    r"swear to god|take this (?:one|way|off)|a gift for \w+ing|last \w+day|dress code|combination of|"
    r"secret (?:is|to|ingredient|weapon))\b)|哈欠|给你的话|不吃亏|怕是|只怕"
)
_FIGURE_WEIGHT = 0.7
WEIGHTS = {kind: weight for kind, (weight, _, _) in _CUES.items()} | {FIGURE: _FIGURE_WEIGHT}

_FIGURES = re.compile(
    r"\d+|\b(?:three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen(?:th)?|(?:twen|thir|for|fif|six|"
    r"seven|eigh|nine)t(?:y|ieth)|hundred|thousand|third|fourth|fifth|sixth|seventh|eighth|ninth|tenth|twelfth|"
    r"\w{3,6}(?<!yester)(?<!birth)(?<!some)(?<!holi)(?<!every)days?)\b"
    r"|[二三四五六七八九十百千万两零]+[年月日号岁块元两万点楼层]"
)

# Everyday words, and those of stage business. What is left of a sentence is what it is about.
_COMMON = STOP_WORDS | word_set(
    """able across afternoon ago ahead air along already anyone apart arm around ask away bad barely beat
    begin behind believe beside best better big bit breath bring brow call came care careful carefully catch
    chair chin clear close cold come corner counter course cup day done door drink drop early eat edge
    either else end enough evening exactly eye eyebrow face fact fair fall far felt few find finger finish
    first floor found front full gave gaze gently give glance go goes gone grin guess half hand hard head
    heard held help hold home hot hour idea inside instead kept knew late laugh lean least leave left less
    lift light lip listen little long low made matter mean meant mind mine minute moment mouth move need new
    night nod old open outside part past pause people pick place point probably pull push put quick quiet
    quietly quite raise rather reach ready real remember rest room round run sat saw second seem seen set
    shake shoulder shrug side sigh sit slow slowly small somewhere sort sound stand stare start stay step
    stop stood suppose table talk thought told took toward towards tried true try turn two use used walk
    warm watch week went whole window wipe without word work worry worse wrong year"""
)
_COMMON_CHARACTERS = frozenset(
    """的一是不了在人有我他这个们中来上大为和地到以说时要就出会可也你对生能而子那得于着下自之年过发后作里用道行所然
    家种事成方多经么去法如都同现当没动面起看定天分还进好小部其些主样理心她本前开但因只从想实者意无力它与长把十第此
    已使情明知全三又关点正外将两间由问很最重并手应向头体相见被什二等或新己身果加话合回给次别再才刚吧吗呢啊呀嗯哦啦
    嘛哈笑轻声眼走坐站拿放抬低转停慢快真太怎谁哪边儿候今先让该算觉听吃喝住完等像直总跟叫"""
)
# Most words recur, so what a pattern makes of each is remembered.
_WORDS_KEPT, _LONGEST_WORD = 8192, 320
_ENDING = re.compile(r"(?<=\w{3})(?:'s|ing|ed|(?<!s)s)$")


def _expanded(phrases: str) -> list[tuple[str, ...]]:
    return [
        each for phrase in phrases.split(",") for each in product(*(p.split("|") for p in phrase.split()))
    ]


_ENGLISH = {phrase: kind for kind, (_, phrases, _) in _CUES.items() for phrase in _expanded(phrases)}
_OPENINGS = {phrase[:length] for phrase in _ENGLISH for length in range(1, len(phrase))}
_FIRST_WORDS = {phrase[0] for phrase in _ENGLISH}
_UNSPACED = {
    kind: re.compile(
        "|".join(map("".join, _expanded(phrases)))
        .replace("_", "[^，。]{0,8}")
        .replace("#", f"[{_NUMERALS}]+")
    )
    for kind, (_, _, phrases) in _CUES.items()
}


def cues_in(sentence: Sentence) -> frozenset[str]:
    """The kinds of cue that it holds."""
    kinds = _cues(sentence.text)
    return _cues(_IDIOMS.sub(" ; ", sentence.text)) if kinds and _IDIOMS.search(sentence.text) else kinds


def _cues(text: str) -> frozenset[str]:
    is_unspaced = not text.isascii() and CJK.search(text)
    kinds = {kind for kind, cue in _UNSPACED.items() if cue.search(text)} if is_unspaced else set()
    said = tuple(words(text))
    for start in [place for place, word in enumerate(said) if word in _FIRST_WORDS]:
        for end in range(start + 1, len(said) + 1):
            if (phrase := said[start:end]) in _ENGLISH:
                kinds.add(_ENGLISH[phrase])
            if phrase not in _OPENINGS:
                break
    if figures(text) if is_unspaced else any(map(_is_figure, said)):
        kinds.add(FIGURE)
    return frozenset(kinds)


@lru_cache(_WORDS_KEPT)
def _is_figure(word: str) -> bool:
    return bool(_FIGURES.search(word))


def figures(text: str) -> set[str]:
    """Its numbers and its days of the week."""
    return set(_FIGURES.findall(text.lower()))


def subjects_in(text: str) -> frozenset[str]:
    found = frozenset(word[:_LONGEST_WORD] for word in words(text.replace("’", "'")))
    return subjects(Sentence(0, "", text, found))


def subjects(sentence: Sentence) -> frozenset[str]:
    """The words that are its own, without their endings; in Chinese and Japanese, pairs of characters."""
    return frozenset(filter(None, map(_subject, topic_words(sentence) - _COMMON)))


@lru_cache(_WORDS_KEPT)
def _subject(word: str) -> str | None:
    if CJK.match(word):
        return None if _COMMON_CHARACTERS.issuperset(word) else word
    stem = _ENDING.sub("", word)
    return stem if len(stem) > 2 and stem not in _COMMON and f"{stem}e" not in _COMMON else None
