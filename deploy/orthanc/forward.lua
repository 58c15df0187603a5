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

-- Orthanc does not try a failed job again, so its series waits here for a later series or heartbeat.
-- The pause doubles, since a series that is refused every time would keep its study from going quiet.
local sending, waiting = {}, {}

function OnHeartBeat()
  for seriesId, series in pairs(waiting) do
    if series.due <= os.time() then
      waiting[seriesId] = nil
      local request = '{"Resources": ["' .. seriesId .. '"], "Synchronous": false}'
      local answer = RestApiPost('/modalities/breastrisk/store', request)
      if answer then sending[ParseJson(answer)['ID']] = series end
    end
  end
end

function OnJobSuccess(jobId)
  sending[jobId] = nil
end

function OnJobFailure(jobId)
  local series = sending[jobId]
  sending[jobId] = nil
  if series then
    series.due, series.pause = os.time() + series.pause, math.max(60, 2 * series.pause)
    waiting[series.id] = series
  end
end

function OnStableSeries(seriesId, tags)
  if tags['Manufacturer'] == 'breastrisk' then return end
  if tags['Modality'] == 'MG' or (tags['Modality'] == 'MR' and mayBeBreastMri(seriesId, tags)) then
    waiting[seriesId] = {id = seriesId, due = 0, pause = 0}
    OnHeartBeat()
  end
end
