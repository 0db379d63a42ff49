package explain

import "gangline.dev/gangline/pkg/quota"

// HeldToPeople says why a service account has limits though no quota covers it.
const HeldToPeople = "service accounts that no quota covers get the most generous limits of the people who work in their namespace"

// quotaSource says where a limit comes from.
func quotaSource(a quota.Allowance) string {
	if a.OfPeople {
		return "UserQuota " + a.Quota + ", since " + HeldToPeople
	}
	return "UserQuota " + a.Quota
}
