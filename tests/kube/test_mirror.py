from kreduce_operator.controller.mirror import Mirror


def pod(uid, version, namespace="team"):
    metadata = {"uid": uid, "namespace": namespace, "resourceVersion": str(version)}
    return {"metadata": metadata | {"ownerReferences": [{"kind": "MapReduceJob", "uid": "job"}]}}


def test_a_late_answer_neither_undoes_a_change_nor_brings_an_object_back():
    mirror = Mirror(lambda key: None)
    for body in (pod("a", 10), pod("a", 9), pod("b", 11)):
        mirror.put(body)
    mirror.remove(pod("b", 12))
    mirror.put(pod("b", 11))
    assert mirror.of_job(("team", "job")) == [pod("a", 10)]


def test_a_list_makes_up_for_a_silent_watch_and_spares_what_is_newer_than_it():
    woken = []
    mirror = Mirror(woken.append)
    for body in (pod("vanished", 1), pod("newer", 9), pod("elsewhere", 1, "other")):
        mirror.put(body)
    woken.clear()
    mirror.take_list({"metadata": {"resourceVersion": "5"}, "items": [pod("missed", 4)]}, "team")
    assert mirror.by_uid.keys() == {"newer", "elsewhere", "missed"}
    assert woken == [("team", "job")] * 2


def test_a_pod_cannot_claim_a_job_of_another_namespace():
    mirror = Mirror(lambda key: None)
    mirror.put(pod("a", 1, "other"))
    assert mirror.of_job(("team", "job")) == []
