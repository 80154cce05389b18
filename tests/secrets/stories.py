ANN = {"scope": "private", "owner": "Ann"}
CAST = [{"name": "Ann"}, {"name": "Bo"}]


def book(*entries):
    return {"entries": {str(uid): {"uid": uid, **entry} for uid, entry in enumerate(entries)}}


def private(value, access=ANN):
    return {"$value": value, "$meta": {"access": access}}


def story(runtime, *entries, cards=CAST, **options):
    return runtime.create_session(cards, user="Kai", lorebooks=[book(*entries)], **options)


def answer(session, actor="Ann", text="Hm.", **options):
    return session.append("assistant", text, prompt=session.render(actor=actor), **options)


def variables(session, actor):
    return dict(session.punchcards(actor=actor).vars)


def state(session, actor):
    return session.punchcards(actor=actor).state.to_display()
