"""The little that search knows about English. Text in other languages passes through unchanged."""

STOP_WORDS = frozenset(
    """
    a about after again all also am an and any are as at be because been before being both but by
    can could d did didn do does doesn doing don during each for from had has have having he her here hers
    herself him himself his how i if in into is isn it its itself just ll m me might more most much my myself
    no nor not of on or other our ours re s shall she should so some such t than that the their theirs them
    then there these they this those to too us ve very was wasn we were what when where which while who whom
    whose why will with would you your yours yourself
    """.split()  # noqa: SIM905
)

# A stemmer cannot tell that "bought" is "buy". Forms that are common words themselves are left out.
_IRREGULAR = """
    become:became begin:began,begun bite:bitten blow:blew,blown break:broke,broken bring:brought build:built
    burn:burnt buy:bought catch:caught child:children choose:chose,chosen come:came dig:dug draw:drew,drawn
    dream:dreamt drink:drank,drunk drive:drove,driven eat:ate,eaten elf:elves fall:fell,fallen feed:fed
    feel:felt fight:fought find:found flee:fled fly:flew,flown foot:feet forget:forgot,forgotten
    forgive:forgave,forgiven freeze:froze,frozen get:got,gotten give:gave,given go:went,gone,goes
    grow:grew,grown hang:hung hear:heard hide:hid,hidden hold:held keep:kept knife:knives know:knew,known
    lead:led learn:learnt lend:lent lose:lost make:made man:men mean:meant meet:met mouse:mice pay:paid
    ride:rode,ridden run:ran say:said see:saw,seen seek:sought sell:sold send:sent shake:shook,shaken
    shoot:shot show:shown sing:sang,sung sink:sank,sunk sit:sat slay:slew,slain sleep:slept
    speak:spoke,spoken spend:spent stand:stood steal:stole,stolen strike:struck swear:swore,sworn
    swim:swam,swum take:took,taken teach:taught tell:told thief:thieves think:thought throw:threw,thrown
    tooth:teeth understand:understood wake:woke,woken wear:wore,worn wife:wives win:won wolf:wolves
    woman:women write:wrote,written
"""
BASE_FORMS = {
    form: base
    for base, forms in (group.split(":") for group in _IRREGULAR.split())
    for form in forms.split(",")
}
