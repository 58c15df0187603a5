"""What is sent when a study comes back, or what is known of it changes."""

import copy

import pytest
from pydicom import uid

from node.ledger import State
from tests.node.rig import chest_ct, mammogram, spoiled
from tests.node.senders import evidence_of, predecessors_of


@pytest.fixture
def views(node, pacs):
    """A mammogram that has been assessed and delivered."""
    views = mammogram()
    node.receive(views)
    node.run()
    assert len(pacs.received) == 1
    return views


def again(node, datasets):
    node.receive(datasets)
    node.run()


def test_the_whole_study_sent_twice_sends_nothing_new(node, pacs, views):
    again(node, views)
    assert len(pacs.attempts) == 1
    assert (node.study.state, node.study.objects, node.events()[-1]) == (State.ASSESSED, 4, "unchanged")
    assert len(list(node.spool.study(node.study.uid).glob("*.dcm"))) == 4


def test_the_study_sent_again_in_another_syntax_sends_nothing_new(node, pacs, views):
    for view in views:
        view.compress(uid.RLELossless, generate_instance_uid=False)
    again(node, views)
    assert (len(pacs.attempts), node.study.state) == (1, State.ASSESSED)


def test_our_own_results_routed_back_are_dropped(node, pacs, views):
    before = node.study
    again(node, pacs.received)
    assert (node.study, len(pacs.attempts)) == (before, 1)


def test_a_late_object_that_is_not_used_sends_nothing_new(node, pacs, views):
    [other] = chest_ct()
    other.StudyInstanceUID, other.PatientID = views[0].StudyInstanceUID, views[0].PatientID
    again(node, [other])
    assert (len(pacs.attempts), node.study.objects, node.study.state) == (1, 5, State.ASSESSED)


def test_each_late_view_gives_a_report_that_names_its_predecessors(node, pacs):
    views = mammogram()
    for some in (views[:2], views[2:3], views[3:]):
        again(node, some)
    first, second, third = pacs.received
    assert [len(evidence_of(report)) for report in pacs.received] == [2, 3, 4]
    assert predecessors_of(first) == set()
    assert predecessors_of(second) == {first.SOPInstanceUID}
    assert second.SOPInstanceUID in predecessors_of(third)


def test_other_pixels_under_the_same_uids_give_a_new_report(node, pacs, views):
    again(node, mammogram(seed=2))
    assert predecessors_of(pacs.received[1]) == {pacs.received[0].SOPInstanceUID}


def test_results_that_had_not_left_are_replaced_by_the_corrected_patients(node, pacs):
    views = mammogram()
    node.receive(views)
    node.assess(after_s=61)
    for view in views:
        view.PatientID, view.PatientName = "RIGHT", "Right^Woman"
    node.receive(views)
    node.deliver()
    node.run()
    assert [(report.PatientID, report.PatientName) for report in pacs.received] == [("RIGHT", "Right^Woman")]
    assert node.study.patient_id == "RIGHT"


def test_an_image_that_arrives_during_the_job_is_in_the_only_result(node, pacs):
    views = mammogram()
    node.receive(views[:3])
    node.dispatch(after_s=1801)
    [job] = node.take_jobs()
    node.receive(views[3:])
    node.runner.run(job)
    node.run()
    assert [len(evidence_of(report)) for report in pacs.received] == [4]


def test_two_patients_under_one_study_uid_are_not_assessed(node, pacs):
    views = mammogram()
    views[2].PatientID = "SOMEONE-ELSE"
    again(node, views)
    assert node.study.state == State.NOT_ASSESSED
    assert "more than one patient ID" in node.study.reason
    assert len(pacs.received) == 1


def test_undecodable_images_get_a_report_that_says_so(node, pacs):
    again(node, spoiled(mammogram()))
    assert node.study.state == State.NOT_ASSESSED
    assert node.study.reason in str([item.value for item in pacs.received[0].iterall() if item.VR == "UT"])


def test_one_late_image_never_supersedes_a_result_whose_images_were_deleted(node, pacs, views):
    node.expire(after_days=15)
    retake = copy.deepcopy(views[0])
    retake.SOPInstanceUID = uid.generate_uid()
    again(node, [retake])
    assert (len(pacs.attempts), node.study.state) == (1, State.ASSESSED)
    assert "send the whole study" in node.ledger.timeline(node.study.id)[-1].detail


def test_a_late_note_leaves_a_refusal_whose_images_were_deleted_as_it_is(node, pacs):
    views = spoiled(mammogram())
    again(node, views)
    reason = node.study.reason
    node.expire(after_days=15)
    note = copy.deepcopy(views[0])
    note.SOPInstanceUID, note.SOPClassUID, note.Modality = uid.generate_uid(), uid.BasicTextSRStorage, "SR"
    again(node, [note])
    assert (len(pacs.attempts), node.study.state, node.study.reason) == (1, State.NOT_ASSESSED, reason)


def test_an_unsent_report_is_dropped_when_the_study_is_corrected_to_no_breast_study(node, pacs):
    views = mammogram()
    node.receive(views)
    node.assess(after_s=61)
    for view in views:
        view.PatientID, view.Modality, view.SOPClassUID = "OTHER", "OT", uid.SecondaryCaptureImageStorage
        view.BodyPartExamined = "HAND"
    again(node, views)
    assert (pacs.attempts, node.study.state) == ([], State.IGNORED)


def test_a_study_sent_again_after_its_images_were_deleted_sends_nothing_new(node, pacs, views):
    node.expire(after_days=15)
    again(node, views)
    assert (len(pacs.attempts), node.study.state) == (1, State.ASSESSED)


def test_a_changed_clinical_row_reopens_her_study_alone(start, pacs, tmp_path):
    hers, table = mammogram("hers"), tmp_path / "clinical.csv"
    table.write_text(f"patient_id,relatives_with_cancer\n{hers[0].PatientID},0\n")
    node = start(clinical_table=table)
    again(node, hers + mammogram("other"))

    def edit(text):
        table.write_text(text)
        for _ in range(3):
            node.planner.history.step()
        node.run()

    edit("not a table")
    assert len(pacs.received) == 2
    edit(f"patient_id,relatives_with_cancer\n{hers[0].PatientID},2\nANOTHER,1\n")
    assert [report.PatientID for report in pacs.received[2:]] == [hers[0].PatientID]
    assert predecessors_of(pacs.received[2]) == {pacs.received[0].SOPInstanceUID}


def test_an_image_past_the_pixel_limit_is_not_assessed_from_its_header(node):
    views = mammogram()
    for view in views:
        view.Rows = view.Columns = 60_000
    again(node, views)
    assert node.ledger.result(node.study.id).typed().reason_code == "too_large"
