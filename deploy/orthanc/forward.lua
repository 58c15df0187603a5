-- Forwards breast studies from Orthanc to the node, one series at a time. In Orthanc's configuration:
--
--   "DicomModalities": { "breastrisk": ["BREASTRISK", "127.0.0.1", 11112] },
--   "LuaScripts": ["/etc/orthanc/forward.lua"],
--   "StableAge": 10,
--   "LuaHeartBeatPeriod": 60
--
-- Results come back as series of their own and are never forwarded, so nothing can loop.

local function mentionsBreast(text)
  text = string.lower(text or '')
  for _, word in ipairs({'breast', 'mamm', 'brust', 'borst', 'mama', '%f[%a]seins?%f[%A]'}) do
    if string.find(text, word) then return true end
  end
  return false
end

-- An MRI that names no body part, or the chest, is sent too: the node ignores what is not a breast.
local function mayBeBreastMri(seriesId, tags)
  local part = string.upper(tags['BodyPartExamined'] or '')
  if part == '' or part == 'CHEST' or part == 'THORAX' or mentionsBreast(part) then return true end
  local study = ParseJson(RestApiGet('/series/' .. seriesId .. '/study'))
  return mentionsBreast(study['MainDicomTags']['StudyDescription']) or mentionsBreast(tags['ProtocolName'])
end

-- Orthanc does not try a failed job again, so its series waits here for the next series or heartbeat.
local seriesOfJob, waiting = {}, {}

function OnHeartBeat()
  for seriesId in pairs(waiting) do
    waiting[seriesId] = nil
    local request = '{"Resources": ["' .. seriesId .. '"], "Synchronous": false}'
    local answer = RestApiPost('/modalities/breastrisk/store', request)
    if answer then seriesOfJob[ParseJson(answer)['ID']] = seriesId end
  end
end

function OnJobSuccess(jobId)
  seriesOfJob[jobId] = nil
end

function OnJobFailure(jobId)
  if seriesOfJob[jobId] then waiting[seriesOfJob[jobId]] = true end
  seriesOfJob[jobId] = nil
end

function OnStableSeries(seriesId, tags)
  if tags['Manufacturer'] == 'breastrisk' then return end
  if tags['Modality'] == 'MG' or (tags['Modality'] == 'MR' and mayBeBreastMri(seriesId, tags)) then
    waiting[seriesId] = true
    OnHeartBeat()
  end
end
